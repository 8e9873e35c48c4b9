#pragma once

#include <cstdint>

#include "medley/data.h"

namespace medley {

/// a·x + b·y + offset. If `y` has one channel, it serves for all of `x`'s.
Image blended(Image x, float a, const Image& y, float b, float offset = 0);
/// a·x + offset.
Image scaled(Image x, float a, float offset = 0);
/// Held to 0 … 255.
Image clipped(Image image);
/// Held to 0 … 255 and rounded to the nearest whole value.
Image quantised(Image image);

/// One channel: 0.299 R + 0.587 G + 0.114 B, or a grey image itself.
Image luma(const Image& image);
/// As 1 channel or 3.
Image with_channels(const Image& image, int64_t channels);

float mean_of(const float* values, int64_t count);

}  // namespace medley
