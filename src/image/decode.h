// PNG and JPEG files as images. Errors are InputError, for the caller to name the file in.
#pragma once

#include <cstdint>
#include <string_view>

#include "image/image.h"

namespace medley {

inline constexpr int64_t kMaxPixels = 64'000'000;

struct ImageHeader {
  int64_t channels;
  int64_t height;  ///< As it is shown, after any EXIF rotation.
  int64_t width;
};

/// What a file's header says. Its first bytes decide its format, not its name.
ImageHeader image_header(std::string_view file);

/// The picture as a viewer shows it on white: upright, grey or RGB, with the high byte of 16-bit values. Gamma and
/// colour profiles are ignored. If `enough` is not 0, a large JPEG may come shrunk, with no side below `enough`.
Image decode_image(std::string_view file, int64_t enough = 0);

}  // namespace medley
