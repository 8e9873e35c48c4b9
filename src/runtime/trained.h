#pragma once

#include "runtime/client_store.h"
#include "runtime/run_folder.h"

namespace medley {

/// A client as a checkpoint has it.
struct Trained {
  int round;
  Member member;
  /// Those that exist yet, given the server's state of that round. They may refer to `member` and to the plan.
  std::vector<Predictor> predictors;
};

enum class Moment : uint8_t { kLast, kBest };

/// Throws InputError if the folder has no such checkpoint, or the client keeps its state elsewhere.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, int client, Moment moment = Moment::kLast);
/// The same from one of the folder's checkpoints.
Trained trained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client);

}  // namespace medley
