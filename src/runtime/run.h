#pragma once

#include <string>

#include "runtime/record.h"
#include "runtime/run_folder.h"

namespace medley {

/// Told what a run is doing, from one thread at a time.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void note(const std::string& /*text*/) {}
  virtual void warning(const std::string& /*text*/) {}
  /// `done` of `rounds` rounds are behind us. Within a round it is an estimate.
  virtual void progress(double /*done*/, int /*rounds*/) {}
  virtual void round_ended(const RoundRecord& /*record*/, int /*rounds*/) {}
};

/// How to run. None of this changes the result.
struct RunOptions {
  int workers = 1;
  bool rebuild_clients = false;  ///< See Host.
};

/// Runs an experiment in its folder, from the last checkpoint if there is one, and returns the summary. Whatever it
/// throws, the folder can be resumed.
Json run(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer);

}  // namespace medley
