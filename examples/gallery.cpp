// Draws docs/corruptions.png: a grey and a tinted image under every corruption and severity, and then their views.
// usage: medley_gallery data/fashion-sample docs/corruptions.png
#include <png.h>

#include <algorithm>
#include <cstdio>

#include "core/error.h"
#include "data/load.h"
#include "image/corruptions.h"
#include "image/views.h"

namespace {

using namespace medley;

constexpr int64_t kZoom = 2;
constexpr int64_t kGap = 4;

// A grid of equal tiles on white, with a pixel's channels side by side.
class Sheet {
 public:
  Sheet(const Image& tile, int64_t rows, int64_t columns)
      : step_(kZoom * std::max(tile.height, tile.width) + kGap),
        width_(columns * step_),
        bytes_(3 * rows * step_ * width_, 255) {}

  void put(int64_t row, int64_t column, const Image& image) {
    const Image tile = with_channels(quantised(image), 3);
    for (int64_t y = 0; y < kZoom * tile.height; ++y) {
      for (int64_t x = 0; x < kZoom * tile.width; ++x) {
        const int64_t pixel = (row * step_ + y) * width_ + column * step_ + x;
        for (int64_t c = 0; c < 3; ++c) bytes_[3 * pixel + c] = static_cast<png_byte>(tile.at(c, y / kZoom, x / kZoom));
      }
    }
  }

  void save(const char* path) const {
    png_image file{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(width_),
                   .height = static_cast<png_uint_32>(bytes_.size() / 3 / width_),
                   .format = PNG_FORMAT_RGB};
    if (png_image_write_to_file(&file, path, 0, bytes_.data(), 0, nullptr) == 0)
      throw RunError("{}: {}", path, file.message);
  }

 private:
  int64_t step_;
  int64_t width_;
  std::vector<png_byte> bytes_;
};

// Orange on blue.
Image tinted(const Image& grey) {
  constexpr float kDark[]{30, 70, 130};
  constexpr float kLight[]{255, 170, 50};
  Image colour(3, grey.height, grey.width);
  for (int64_t c = 0; c < 3; ++c) {
    std::ranges::copy(scaled(grey, (kLight[c] - kDark[c]) / kWhite, kDark[c]).values, colour.plane(c));
  }
  return quantised(colour);
}

void draw(const Dataset& data, const char* path) {
  const Image grey = luma(data.image(0));
  const Image colour = tinted(luma(data.image(1 % data.size())));
  const int64_t columns = std::ssize(corruption_names());
  Sheet sheet(grey, 10, columns);
  Stream stream(1, 0, 0, "gallery");
  for (int64_t column = 0; column < columns; ++column) {
    int64_t row = 0;
    for (const Image* image : {&colour, &grey}) {
      for (const int severity : {1, 3, 5})
        sheet.put(row++, column, corrupted(*image, corruption_names()[column], severity, stream));
    }
    const Image original = shifted_view(colour, Border::kMirror, stream);
    for (const Image& view :
         {original, augmix(original, stream), simple_view(colour, stream), public_view(colour, stream)}) {
      sheet.put(row++, column, view);
    }
  }
  sheet.save(path);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw InputError("usage: medley_gallery DATA PICTURE.png");
  const Corpus corpus = load_data(argv[1], false);
  if (const auto why = corpus.data->why_not_images()) throw InputError("{}: {}", argv[1], *why);
  draw(*corpus.data, argv[2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
