#pragma once

#include "federation/run_folder.h"
#include "federation/server/client_pool.h"
#include "sites/agreement.h"
#include "sites/server/attendance.h"
#include "transport/hub.h"

namespace medley::sites {

/// The clients of a real federation. A site that misses a deadline sits out the rest of the round, and goes back to the
/// state that it last saved. If fewer than the quorum remain, the call throws RunError, and the round does not count.
class RemoteClients : public ClientPool {
 public:
  /// The sites report their numbers of samples into the plan's summary of the data. `away` are not waited for until
  /// they come.
  RemoteClients(Hub& hub, Plan& plan, const RunFolder& folder, const Agreement& agreement, Absences away,
                Ledger& ledger, Report report);

  void exchange(std::span<const Call> calls, const Receiver& receive) override;
  std::string describe() const override;
  void restore(const Manifest& manifest) override;
  std::vector<SavedState> save(int round) override;
  bool keep_own_state() const override { return true; }
  void offer_model(const Arrays& for_evaluation) override { model_ = for_evaluation; }
  void begin_round(int round, const std::vector<int>& cohort, int passes,
                   const std::function<void(double)>& progress) override;

  /// Tells the sites the result and what they need in order to predict, and waits a little for those not connected.
  void finish(const RunSummary& summary, const Arrays& for_evaluation);

 private:
  std::vector<Parcel> prelude(int site) const;
  std::string name_of(int site) const { return plan_.data_summary.clients[site].name; }
  Arrays model_for(int site) const;
  void post(int site, Parcel request);
  std::map<int, Hub::Answer> collect();
  void drop(int site, const std::string& why);
  void require_quorum() const;

  Hub& hub_;
  Plan& plan_;
  const RunFolder& folder_;
  Parcel agreement_;
  Ledger& ledger_;
  Report report_;
  int sites_;
  int quorum_;

  int round_ = 0;
  Arrays model_;
  std::vector<bool> has_model_;  // from its last request, which was to evaluate
  std::vector<SavedState> states_;
  std::vector<bool> briefed_;  // whether the hub has the site's prelude
  std::vector<int> answered_;  // in this round
  std::vector<int> asked_;     // in this exchange
  Absences absent_;            // from this round
  Absences away_;              // from the last
};

/// The manifests in a run's folder, newest first.
std::vector<Manifest> manifests_in(const RunFolder& folder);

}  // namespace medley::sites
