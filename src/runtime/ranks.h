// A simulation over MPI. Rank 0 runs the command and the server, and every rank hosts a share of the clients. The ranks
// read the data and write checkpoints through a file system that they share.
#pragma once

#include <memory>

#include "runtime/run.h"

namespace medley {

/// Joins the MPI job, if this process was started as one of several ranks. While it exists, run() uses all of them.
class Ranks {
 public:
  Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  /// On rank 0 it dismisses the others.
  ~Ranks();

  /// On any rank but 0, hosts clients for each of that rank's runs until it is dismissed, and returns true.
  bool serve(const Methods& methods);

  /// The clients of a run, spread over the ranks, or null if there is no MPI job.
  static std::unique_ptr<Members> members(const Experiment& experiment, const RunFolder& folder,
                                          const RunOptions& options);

 private:
  std::unique_ptr<class World> world_;
};

/// The rank of each client: the costliest first, each to the rank that has least so far.
std::vector<int> deal_by_cost(const std::vector<double>& costs, int ranks);

}  // namespace medley
