#pragma once

#include <string>

#include "formats/images/decode.h"
#include "medley/data.h"

namespace medley {

/// A baseline JPEG file of an image with whole values. Colour is subsampled 4:2:0.
std::string encode_jpeg(const Image& image, int quality);

/// An image as it is after being saved at this quality and read again.
Image through_jpeg(const Image& image, int quality);

/// A JPEG file's header and its picture, as they are stored: decode.h says more, and adds limits and rotation.
ImageHeader jpeg_header(std::string_view file);
Image decode_jpeg(std::string_view file, const Decoding& decoding);

}  // namespace medley
