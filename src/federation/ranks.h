// A simulation over MPI. Rank 0 runs the command and the server, and every rank hosts a share of the clients. The ranks
// read the data and write checkpoints through a file system that they share.
#pragma once

#include <memory>

#include "federation/simulation.h"

namespace medley {

/// On rank 0: the clients of a run, spread over the ranks.
std::unique_ptr<ClientPool> clients_on_ranks(World& world, const Experiment& experiment, const RunFolder& folder,
                                             const HostOptions& options);
/// On any other: hosts clients for each of rank 0's runs, until that calls dismiss_ranks().
void follow_rank_zero(World& world, const Methods& methods);
void dismiss_ranks(World& world);

/// The rank of each client: the costliest first, each to the rank that has least so far.
std::vector<int> deal_by_cost(const std::vector<double>& costs, int ranks);

}  // namespace medley
