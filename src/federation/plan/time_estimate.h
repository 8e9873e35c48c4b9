#pragma once

#include "federation/plan/experiment.h"

namespace medley {

/// About how long a round's local training and evaluation take on this machine, from a few timed steps of a throwaway
/// model of each architecture. What a method adds to them is not counted.
double estimate_round_seconds(const Experiment& experiment, int workers);

}  // namespace medley
