#pragma once

#include <string>

#include "image/image.h"

namespace medley {

/// A baseline JPEG file of an image with whole values. Colour is subsampled 4:2:0.
std::string encode_jpeg(const Image& image, int quality);

/// An image as it is after being saved at this quality and read again.
Image through_jpeg(const Image& image, int quality);

}  // namespace medley
