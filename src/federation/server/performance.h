#pragma once

#include "federation/server/coordinator.h"

namespace medley {

/// Asks all clients for the sums behind a finished run's performance. Nothing if the plan has no analysis, or no test
/// sample was scored.
std::optional<Performance> measure_performance(const Plan& plan, Coordinator& coordinator,
                                               const Message& for_evaluation);

}  // namespace medley
