// An empirical lower bound on ε from one more run, in which each of many canary rows is planted by the toss of a coin
// (Steinke, Nasr and Jagielski, 2023).
#pragma once

#include "core/versioned.h"
#include "federation/run_folder.h"

namespace medley::audit {

/// The greatest ε that is ruled out, at this confidence, by so many right guesses at the coins of some canaries.
double epsilon_ruled_out(int64_t canaries, int64_t guesses, int64_t right, double delta, double confidence);

/// For a finished run that protects patients. It returns the entry "canaries" of audit.json, and throws InputError if
/// the run has too few test rows to make them of.
Json audit_with_canaries(const Experiment& experiment, const RunFolder& folder, const Methods& methods, int64_t most,
                         int workers);

}  // namespace medley::audit
