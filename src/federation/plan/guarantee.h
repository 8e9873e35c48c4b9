// What a run's ε protects, in plain words.
#pragma once

#include "core/versioned.h"
#include "federation/plan/plan.h"

namespace medley {

/// The promise of a config with a budget, in a few sentences.
std::string promise_of(const Config& config);

/// That, with who adds what noise and what is not covered. It is empty for a run without noise.
std::string explain_privacy(const Plan& plan);

/// For an exported model: "covered", the "unit", "epsilon" and "delta" of the run, and a "statement".
Json guarantee_of(const Plan& plan, const std::string& predictor);

}  // namespace medley
