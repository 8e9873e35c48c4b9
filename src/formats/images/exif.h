#pragma once

#include <string_view>

#include "medley/data.h"

namespace medley {

/// The orientation, 1 to 8, in a block of EXIF data that begins with its TIFF header. 1 if it has none or is damaged.
int exif_orientation(std::string_view exif);

/// The EXIF data of a JPEG file. Empty if there is none.
std::string_view exif_in_jpeg(std::string_view file);

/// An image with this orientation, turned and mirrored as a viewer would show it.
Image upright(Image image, int orientation);

}  // namespace medley
