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

/// Which of a run's checkpoints is meant. By default the last.
struct Moment {
  bool best = false;
  std::optional<int> round;

  bool is_last() const { return !best && !round; }
};

/// Throws InputError if the folder has no such checkpoint. With `warn`, a damaged one is passed over.
Manifest checkpoint_at(const Moment& moment, const Plan& plan, const RunFolder& folder, const Warn& warn);

/// Throws InputError as that does, or if the client keeps its state elsewhere.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, int client, const Moment& moment = {},
                           const Warn& warn = {});
/// The same from one of the folder's checkpoints.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client);

/// Those that a client would have before its first step, given the server's state in a checkpoint.
Trained untrained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest);

/// Throws InputError if there is none.
Manifest last_checkpoint(const Plan& plan, const RunFolder& folder);

/// What the server would send for evaluation after the folder's last checkpoint.
Message last_for_evaluation(const Plan& plan, const RunFolder& folder);

/// For a stateless method, whose checkpoints hold no client's model: gives `member` the model that the client would
/// train in the round after this checkpoint, on the data that it had last.
void train_next_round(const Experiment& experiment, const RunFolder& folder, const Manifest& manifest, int client,
                      ClientState& member);

}  // namespace medley
