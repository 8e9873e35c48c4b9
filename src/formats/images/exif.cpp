#include "formats/images/exif.h"

#include <cstdint>
#include <utility>

namespace medley {
namespace {

using namespace std::string_view_literals;

// 0 past the end.
size_t number_at(std::string_view bytes, size_t at, size_t size, bool big_endian) {
  if (at + size > bytes.size()) return 0;
  size_t number = 0;
  for (size_t i = 0; i < size; ++i)
    number = number << 8U | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  return number;
}

}  // namespace

int exif_orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  const bool big_endian = exif.starts_with("MM\0*"sv);
  if (!big_endian && !exif.starts_with("II*\0"sv)) return 1;
  const auto number = [&](size_t at, size_t size) { return number_at(exif, at, size, big_endian); };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const size_t orientation = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

std::string_view exif_in_jpeg(std::string_view file) {
  constexpr size_t kApp1 = 0xFFE1;
  constexpr size_t kStartOfScan = 0xFFDA;
  constexpr std::string_view kName = "Exif\0\0"sv;
  for (size_t at = 2; at + 4 <= file.size() && file[at] == '\xFF';) {
    const size_t marker = number_at(file, at, 2, true);
    const size_t length = number_at(file, at + 2, 2, true);
    if (marker == kStartOfScan || length < 2) break;
    const std::string_view body = file.substr(at + 4, length - 2);
    if (marker == kApp1 && body.starts_with(kName)) return body.substr(kName.size());
    at += marker == 0xFFFF ? 1 : 2 + length;  // A marker may be padded with further 0xFF.
  }
  return {};
}

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool turned = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image shown(image.channels, turned ? image.width : image.height, turned ? image.height : image.width);
  for (int64_t c = 0; c < image.channels; ++c) {
    for (int64_t y = 0; y < image.height; ++y) {
      const int64_t row = from_bottom ? image.height - 1 - y : y;
      for (int64_t x = 0; x < image.width; ++x)
        (turned ? shown.at(c, x, y) : shown.at(c, y, x)) = image.at(c, row, from_right ? image.width - 1 - x : x);
    }
  }
  return shown;
}

}  // namespace medley
