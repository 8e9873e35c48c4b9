// From raw samples to a network's inputs.
#pragma once

#include <cstdint>
#include <functional>

#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

/// A category is counted under several hashes, and the fit takes the one that tells most of them apart.
inline constexpr int64_t kCategoryHashes = 4;
inline constexpr int64_t kCategoryBuckets = 2048;

enum Token : uint8_t { kPadding, kStartToken, kUnknownToken, kFirstWord };

/// The bucket of a raw categorical value under one of the hashes.
int64_t bucket_of(double value, int64_t hash);

/// The place among a column's buckets of its reference level: the first, unless that is the missing value.
size_t reference_level(const InputFit::Categories& categories);

/// The shape of the samples that a fit makes of raw ones. Throws InputError if it was made for others.
Shape encoded_shape(const Dataset& raw, const InputFit& fit);

/// Raw samples under fits that differ at most in their means and deviations. `fit_of` gives a row's fit.
Dataset encoded(const Dataset& raw, const std::function<const InputFit&(int64_t row)>& fit_of);

}  // namespace medley
