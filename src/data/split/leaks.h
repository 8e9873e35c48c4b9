// Ways in which held-out samples can be known from training, so that scores are too good.
#pragma once

#include <string>
#include <string_view>

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// A warning that reports repeat beside their verdict.
std::string likely_leak(std::string_view text);
/// Those among some warnings.
Names leaks_among(const Names& warnings);

/// Warns of held-out samples that are identical to training samples, unless chance explains them. With `drop`, those
/// training samples are taken out of the split instead.
void check_duplicates(const Corpus& corpus, Split& split, bool drop, Names& warnings);

}  // namespace medley
