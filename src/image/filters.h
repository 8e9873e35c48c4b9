// Operations whose every output is a weighted sum of inputs: crops, blurs and changes of size.
#pragma once

#include <cstdint>

#include "image/image.h"

namespace medley {

/// What lies beyond the edge of a line a b c.
enum class Border : uint8_t {
  kBlack,
  kReplicate,  ///< a a | a b c
  kMirror,     ///< c b | a b c
  kSymmetric,  ///< b a | a b c
};

struct Box {
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

/// The part of an image in a box, which may reach past its edges.
Image cropped(const Image& image, const Box& box, Border border);

/// Left for right.
Image flipped(Image image);

/// Smoothed by a Gaussian that is cut off at `radius` pixels.
Image blurred(const Image& image, double sigma, int64_t radius, Border border);
/// The same, cut off at four deviations, with the edge replicated.
Image blurred(const Image& image, double sigma);

/// A one-sided blur over 2·radius pixels in the direction `degrees`, as a moving camera makes.
Image streaked(const Image& image, int64_t radius, double sigma, double degrees);

/// Pillow's BOX and BILINEAR filters. Both average over all that an output pixel covers when shrinking.
enum class Resampling : uint8_t { kBox, kBilinear };
Image resized(const Image& image, int64_t height, int64_t width, Resampling how);

/// The centre, enlarged by `factor` to the same size.
Image zoomed(const Image& image, double factor);

/// The bilinear value at a point, where pixels lie at whole coordinates. The border is not kBlack.
float value_at(const Image& image, int64_t channel, double y, double x, Border border);

}  // namespace medley
