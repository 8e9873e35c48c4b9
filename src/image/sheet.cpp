#include "image/sheet.h"

#include <png.h>

#include "medley/errors.h"

namespace medley {

std::string png_sheet(const std::vector<Image>& tiles, int64_t columns) {
  constexpr int64_t kZoom = 2;
  constexpr int64_t kGap = 4;
  const int64_t down = kZoom * tiles.at(0).height + kGap;
  const int64_t across = kZoom * tiles[0].width + kGap;
  const int64_t height = (std::ssize(tiles) + columns - 1) / columns * down;
  const int64_t width = columns * across;
  std::vector<png_byte> pixels(3 * height * width, 255);
  for (int64_t i = 0; i < std::ssize(tiles); ++i) {
    const Image tile = with_channels(quantised(tiles[i]), 3);
    for (int64_t y = 0; y < kZoom * tile.height; ++y) {
      for (int64_t x = 0; x < kZoom * tile.width; ++x) {
        const int64_t pixel = (i / columns * down + y) * width + i % columns * across + x;
        for (int64_t c = 0; c < 3; ++c) pixels[3 * pixel + c] = static_cast<png_byte>(tile.at(c, y / kZoom, x / kZoom));
      }
    }
  }
  png_image file{.version = PNG_IMAGE_VERSION,
                 .width = static_cast<png_uint_32>(width),
                 .height = static_cast<png_uint_32>(height),
                 .format = PNG_FORMAT_RGB};
  // The first call only measures.
  std::string bytes;
  png_alloc_size_t size = 0;
  for (int call = 0; call < 2; ++call) {
    if (png_image_write_to_memory(&file, call == 0 ? nullptr : bytes.data(), &size, 0, pixels.data(), 0, nullptr) ==
        0) {
      throw RunError("cannot make a PNG file: {}", file.message);
    }
    bytes.resize(size);
  }
  return bytes;
}

}  // namespace medley
