#pragma once

#include "train/feature_map.h"

namespace medley::audit {

/// What audit.json calls the sums over such samples.
inline const char* kind_of_sums(const SampleType& type) {
  return type.modality == Modality::kText ? "word_counts" : "gram";
}

/// How surely each candidate is among the `members`, to an observer of their sums over a fixed map. Higher is surer.
///
/// A member's leverage φᵀG⁻¹φ under the Gram matrix G is at most 1. An outsider's is larger, and without bound while
/// the members are too few to span all features. With `words` there is no such matrix, and a text is an outsider for
/// each of its words that the members of its class lack.
Tensor membership_in_sums(const FeatureMap& map, const View& members, const View& candidates, bool words);

}  // namespace medley::audit
