#pragma once

#include "federation/checkpoint/checkpoints.h"
#include "federation/client/client_store.h"
#include "federation/run_folder.h"

namespace medley {

/// A client as a checkpoint has it.
struct Trained {
  int round;
  ClientState member;
  /// Those that exist yet, given the server's state of that round. They may refer to `member` and to the plan.
  std::vector<Predictor> predictors;
};

enum class Moment : uint8_t { kLast, kBest };

/// Throws InputError if the folder has no such checkpoint, or the client keeps its state elsewhere. With `warn`, a
/// damaged checkpoint is passed over.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, int client, Moment moment = Moment::kLast,
                           const Warn& warn = {});
/// The same from one of the folder's checkpoints.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client);

/// Throws InputError if there is none.
Manifest last_checkpoint(const Plan& plan, const RunFolder& folder);

/// What the server would send for evaluation after the folder's last checkpoint.
Message last_for_evaluation(const Plan& plan, const RunFolder& folder);

/// For a stateless method, whose checkpoints hold no client's model: gives `member` the model that the client would
/// train in the round after this checkpoint, on the data that it had last.
void train_next_round(const Experiment& experiment, const RunFolder& folder, const Manifest& manifest, int client,
                      ClientState& member);

}  // namespace medley
