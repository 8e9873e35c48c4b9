// Random pictures that corruptions are made from.
#pragma once

#include <functional>

#include "image/image.h"
#include "medley/random.h"

namespace medley {

/// One plane of independent draws.
Image drawn_plane(int64_t height, int64_t width, const std::function<double()>& draw);

/// One plane of cloud from 0 to 1, by the diamond-square algorithm. A larger `decay` makes it smoother.
Image plasma(int64_t height, int64_t width, double decay, Stream& stream);

/// An RGB pane of frost. CIFAR-10-C crops photographs; this has their colours and contrasts, and needs no files.
Image frost_texture(int64_t height, int64_t width, Stream& stream);

}  // namespace medley
