#pragma once

#include "federation/server/round_loop.h"

namespace medley {

class World;

/// How to run. None of this changes the result.
struct HostOptions {
  int workers = 1;  ///< 0 for as many as the process has cores for.
  /// Keep no client in memory between its steps, which exposes state that is not listed.
  bool rebuild_clients = false;
  World* world = nullptr;  ///< An MPI job to spread the clients over.
};

/// Runs an experiment in its folder, from the last checkpoint if there is one, and returns the summary. Whatever it
/// throws, the folder can be resumed.
RunSummary simulate(const Experiment& experiment, const RunFolder& folder, const HostOptions& options,
                    Observer& observer);

}  // namespace medley
