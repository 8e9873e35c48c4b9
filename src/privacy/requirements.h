// What a study must be like for ε to protect each patient. Each refusal is an InputError that says why.
#pragma once

#include "methods/internals.h"

namespace medley::privacy {

/// Sets the defaults that differ when patients are protected, before the method sets its own.
void set_patient_defaults(Config& config, const Method& method);

/// Refuses data whose rows do not reach the networks one by one.
void require_fit_data(const Config& config, const Corpus& corpus);

/// Refuses a method, a task, a network or a setting that cannot be accounted for, and settles the noise of DP-SGD.
void resolve_for_patients(Setup& setup, const Method& method, const Methods& methods);

}  // namespace medley::privacy
