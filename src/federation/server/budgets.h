// What the server knows of the clients' privacy budgets.
#pragma once

#include <filesystem>

#include "federation/server/coordinator.h"
#include "medley/results.h"

namespace medley {

/// Those that can train. A server whose sites keep their numbers of samples to themselves takes all to.
int clients_with_a_budget(const Plan& plan);

/// Throws InputError if the counts in a run's folder show that none of those may send anything more.
void require_budget_left(const Plan& plan, const std::filesystem::path& folder);

/// Ends a run with noise: asks for the scores that may be released, and says what has been spent. The counts in a
/// simulation's folder are exact, and include rounds that a crash undid. Real sites keep theirs, so without
/// `counts_are_here` it goes by the ε that the server has `logged`.
PrivacySpent privacy_spent(const Plan& plan, Coordinator& coordinator, const Message& model,
                           const std::filesystem::path& folder, bool counts_are_here, double logged);

}  // namespace medley
