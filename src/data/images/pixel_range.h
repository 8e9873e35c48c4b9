// Bringing images of 16 bits to the 256 levels that samples have.
#pragma once

#include "data/sources/raw_samples.h"

namespace medley {

/// A range that holds these values and is at most a few times as wide. Its width is a power of two, so that files of
/// one kind mostly get the same, and it tells little of any one image.
PixelRange round_range(const PixelRange& values);

/// Says which range was used. It is a warning if `clipped` images reach outside it, or if it leaves most of them flat.
void tell_of_range(const PixelRange& range, int64_t clipped, RawSamples& records);

}  // namespace medley
