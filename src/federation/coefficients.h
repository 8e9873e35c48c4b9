#pragma once

#include "federation/server/round_loop.h"

namespace medley {

/// Whether a run of this plan ends with a table of coefficients.
bool has_coefficients(const Plan& plan);

/// Writes coefficients.csv into `folder`, from the server's last message for evaluation, in the columns' own units and
/// under their own names. The observer is told of whatever has no estimate. It does nothing unless has_coefficients().
/// Of `corpus`, only its preparation is read.
void write_coefficients(const Plan& plan, const Corpus& corpus, const Message& last, const fs::path& folder,
                        Observer& observer);

}  // namespace medley
