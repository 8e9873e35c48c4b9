#pragma once

#include <functional>
#include <string>
#include <vector>

#include "medley/array.h"
#include "records/manifest.h"
#include "transport/transport.h"

namespace medley {

/// A federation's clients as the round loop sees them, wherever they live: on threads, on other ranks or at real sites.
class ClientPool : public Transport {
 public:
  /// For the log: "2 workers".
  virtual std::string describe() const = 0;
  /// The threads of this process that may be busy at once.
  virtual int threads() const { return 1; }
  /// Brings every client to its state in a checkpoint. A new run does not call it.
  virtual void restore(const Manifest& manifest) = 0;
  /// Has every client write its state after a round, and returns that for each. Files that are named lie in the run's
  /// checkpoints/ folder, and the round loop makes them durable.
  virtual std::vector<SavedState> save(int round) = 0;

  /// Whether the clients keep their own files. Then every round is saved, and committed before the next begins.
  virtual bool keep_own_state() const { return false; }
  /// Before save(), gives such clients what they need of the server's state in order to predict.
  virtual void offer_model(const Arrays& /*for_evaluation*/) {}
  /// Tells such clients that a checkpoint is durable.
  virtual void committed(const Manifest& /*manifest*/) {}
  /// A round begins, in which each of the cohort trains `passes` times. `progress` may be told, one call at a time,
  /// what share of that is done.
  virtual void begin_round(int /*round*/, const std::vector<int>& /*cohort*/, int /*passes*/,
                           const std::function<void(double)>& /*progress*/) {}
};

}  // namespace medley
