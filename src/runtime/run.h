#pragma once

#include "runtime/driver.h"

namespace medley {

/// How to run. None of this changes the result.
struct RunOptions {
  int workers = 1;  ///< 0 for as many as the process has cores for.
  /// Keep no client in memory between its steps, which exposes state that is not listed.
  bool rebuild_clients = false;
};

/// Runs an experiment in its folder, from the last checkpoint if there is one, and returns the summary. Whatever it
/// throws, the folder can be resumed.
Json run(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer);

}  // namespace medley
