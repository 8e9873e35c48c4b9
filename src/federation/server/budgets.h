#pragma once

#include <filesystem>

#include "federation/plan/plan.h"

namespace medley {

/// How many clients must have spent their privacy budget for a run to be over: those that are known to have enough data
/// to upload, or else all.
int clients_with_a_budget(const Plan& plan);

/// Throws InputError if no client of the simulation in `folder` may upload again.
void require_budget_left(const Plan& plan, const std::filesystem::path& folder);

}  // namespace medley
