#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "federation/client/client_store.h"
#include "federation/client/exchange_cache.h"
#include "federation/client/patient_privacy.h"
#include "federation/client/pretraining.h"
#include "federation/plan/experiment.h"
#include "federation/wire/wire.h"
#include "privacy/masks.h"
#include "privacy/spending.h"

namespace medley {

/// The clients' side of a federation: it answers requests for them. Calls for different clients may run at once.
class ClientHost {
 public:
  /// The budgets that are spent, and the progress of pre-training, are kept beside `keeping.folder`.
  /// A real site that protects patients brings its own budget.
  explicit ClientHost(const Experiment& experiment, StoreOptions keeping = {},
                      const std::shared_ptr<privacy::PatientBudget>& budget = {});

  /// `mask_seed`, if not empty, is for a step that draws the secrets of a masked sum. See privacy::kMaskSeed.
  std::string handle(int client, std::string_view bytes, ExchangeCache* cache = nullptr,
                     const std::vector<uint8_t>& mask_seed = {});
  /// How long a client's training takes, compared with the others'.
  double cost(int client) const;
  /// The sum of that cost over all local training so far.
  double trained() const { return trained_; }

  ClientStore& store() { return store_; }
  /// A client's whole state, sharing memory with it.
  Arrays state_of(int client);

 private:
  wire::Response run_step(int client, int stage, const Step& step, const wire::Request& request);
  Arrays evaluate(int client, int stage, const std::string& step, Arrays down, ExchangeCache* cache);
  Arrays evaluate_under_masks(int client, int stage, const std::string& step, const wire::Request& request);
  wire::Response score_with_noise(int client, const wire::Request& request);
  PatientPrivacy privacy_of(int client) const;

  const Experiment& experiment_;
  std::vector<Step> steps_;
  std::optional<privacy::Spending> spending_;                     // if there is noise for whole sites
  std::vector<std::shared_ptr<privacy::PatientBudget>> budgets_;  // for each client, if it is for patients
  Pretraining pretraining_;
  ClientStore store_;
  std::vector<double> sample_costs_;  // for each network
  std::atomic<double> trained_ = 0;
  std::mutex masking_mutex_;
  std::map<int, privacy::Masker> maskers_;  // An evaluation is no part of a client's state, and nor are these.
};

}  // namespace medley
