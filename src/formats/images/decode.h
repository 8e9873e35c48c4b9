// PNG, JPEG and DICOM files as images. Errors are InputError, for the caller to name the file in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "medley/data.h"

namespace medley {

inline constexpr int64_t kMaxPixels = 64'000'000;

struct ImageHeader {
  int64_t channels;
  int64_t height;  ///< As it is shown, after any EXIF rotation.
  int64_t width;
  int64_t bits = 8;  ///< Of a value: 8, or 16.
};

/// Values from `low` to `high` are spread over the 256 levels of a pixel. Those outside become black or white.
struct PixelRange {
  int64_t low = 0;
  int64_t high = 65'535;

  int level_of(int64_t value) const {
    return static_cast<int>((std::clamp(value, low, high) - low) * 256 / (high - low + 1));
  }
  /// Whether it suits values of 16 bits, with or without a sign.
  bool is_sound() const { return low >= -65'536 && low < high && high <= 65'535; }
  PixelRange joined(const PixelRange& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
  bool operator==(const PixelRange&) const = default;
};

struct Decoding {
  int64_t enough = 0;  ///< If not 0, a large JPEG may come shrunk, with no side below this.
  PixelRange range;    ///< For values of 16 bits.
  /// Whether to heed only the first flaw of a JPEG file, as `data.rules = 1` does.
  bool first_flaw_only = false;
};

struct Decoded {
  Image image;
  std::optional<PixelRange> values;  ///< The least and the greatest, if they have 16 bits.
};

/// What a file's header says. Its first bytes decide its format, not its name.
ImageHeader image_header(std::string_view file);

/// The picture as a viewer shows it on white: upright, and grey or RGB. Gamma and colour profiles are ignored.
Decoded decode_image(std::string_view file, const Decoding& decoding = {});

}  // namespace medley
