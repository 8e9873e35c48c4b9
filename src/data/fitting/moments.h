// Means and deviations of numeric columns or channels, from sums that clients can add up.
#pragma once

#include "core/schema.h"
#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

/// The fields "present", "sums" and "squares". Beside a large mean, the variance lies in digits that a float64 does not
/// have, so each sum is sent as four parts of 26 bits, which add up over clients without rounding.
Schema moment_fields(int64_t columns, const Reading& reading);

/// Adds some rows' first `columns` to those of the fields, and of "missing", that `total` has.
void add_moments(const Dataset& raw, const Rows& rows, int64_t columns, const Arrays& total);

/// Adds to one column of those fields the sums that so many values of this mean and deviation would have.
void add_moments(int64_t column, int64_t count, double mean, double deviation, const Arrays& total);

/// Sets the fit's means and deviations. That of a constant column is 0.
void scale_by(const Arrays& total, InputFit& fit);

}  // namespace medley
