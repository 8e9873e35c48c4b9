#pragma once

#include <functional>

#include "federation/plan/plan.h"
#include "federation/wire/round_record.h"
#include "federation/wire/wire.h"
#include "transport/transport.h"

namespace medley {

/// The clients of a round, drawn without replacement from the seed and the round's number alone. Round 0 has all.
Cohort draw_cohort(const Plan& plan, int round);

/// The server's side of one round. It checks and counts every message, leaves out the answers that cannot be used,
/// and reduces the others.
class Coordinator : public Round {
 public:
  Coordinator(const Plan& plan, Transport& transport, int round);

  int number() const override { return record_.round; }
  const Cohort& cohort() const override { return record_.participants; }
  Stream stream(std::string_view purpose) const override;
  void log(const std::string& name, double value) override { log(name, scalar_of(value)); }
  void log(const std::string& name, const Tensor& values) override;
  bool is_last() const override;
  void show(const std::string& name, const std::vector<Image>& images) override { record_.pictures[name] = images; }
  void warn(const std::string& text) override { record_.warnings.insert(text); }
  Sums sum(const std::string& name, const Cohort& cohort, const Down& down) override;
  std::vector<Reply> gather(const std::string& name, const Cohort& cohort, const Down& down) override;
  void send(const std::string& name, const Cohort& cohort, const Down& down) override;

  /// Moves on to a later pass of the round.
  void set_pass(int pass) { pass_ = pass; }
  /// The clients that go on to a later stage after this pass.
  Cohort moving_on() const;

  /// Has `clients` score their predictors on their own data. It changes no state. For those that are moving on, the
  /// scores are kept as the end of their stage.
  void evaluate(const Cohort& clients, const Message& down);

  struct Total {
    Numbers sums;
    int clients = 0;
    int masked = 0;  ///< Of those.
  };
  /// Adds up the answers to a step of evaluation whose one field is sums. `each`, if given, sees those that come
  /// unmasked.
  Total sum_evaluation(const std::string& name, const Cohort& clients, const Message& down,
                       const std::function<void(int client, std::span<const double> own)>& each);
  /// What has happened so far.
  RoundRecord record() const;

 private:
  using Take = std::function<void(const Call& call, wire::Response response)>;

  const Step& method_step(const std::string& name, Upload::Kind kind) const;
  Total sum_withheld(const Step& step, const Cohort& clients, const Message& down);
  std::vector<Call> calls_for(const Step& step, const Cohort& cohort, const Down& down, Traffic& traffic) const;
  void exchange(const Step& step, Cohort cohort, const Down& down, Traffic& traffic, const Take& take);
  void exchange_usable(const Step& step, const Cohort& cohort, const Down& down, const Take& take);
  void leave_out(LeftOut client);
  void reject(int client, const Step& step, std::string_view why);
  bool admit(int client, const Step& step, const wire::Response& response);

  const Plan& plan_;
  Transport& transport_;
  std::vector<Step> steps_;
  RoundRecord record_;
  std::map<std::string, int> loss_reports_;
  int exchanges_ = 0;
  int pass_ = 0;
};

}  // namespace medley
