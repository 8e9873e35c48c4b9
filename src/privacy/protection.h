// Noise and masks as a method around a method, so that neither it nor the runtime needs code for them.
#pragma once

#include "methods/internals.h"

namespace medley::privacy {

/// Settles the noise and the threshold for a run of `rounds` rounds with `cohort` clients in each, and refuses settings
/// that cannot be kept.
void resolve(Config& config, const Method& method, int64_t rounds, int cohort);
/// The threshold alone.
void resolve_masks(Config& config, int cohort);

/// `method` with what the resolved config asks for around its uploads, or else itself.
Method protect(Method method, const Config& config);

/// Whether a step of a protected method's protocol has an upload that costs budget.
bool is_release(const Step& step);

}  // namespace medley::privacy
