// Draws docs/corruptions.png: a grey and a tinted image under every corruption and severity, and then their views.
// usage: medley_gallery data/fashion-sample docs/corruptions.png
#include <algorithm>
#include <cstdio>

#include "core/files.h"
#include "data/sources/load.h"
#include "image/corruptions.h"
#include "image/sheet.h"
#include "image/views.h"
#include "medley/errors.h"

namespace {

using namespace medley;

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
  std::vector<Image> tiles(10 * columns, grey);
  Stream stream(1, 0, 0, "gallery");
  for (int64_t column = 0; column < columns; ++column) {
    int64_t row = 0;
    for (const Image* image : {&colour, &grey}) {
      for (const int severity : {1, 3, 5})
        tiles[row++ * columns + column] = corrupted(*image, corruption_names()[column], severity, stream);
    }
    const Image original = shifted_view(colour, Border::kMirror, stream);
    for (const Image& view :
         {original, augmix(original, stream), simple_view(colour, stream), public_view(colour, stream)}) {
      tiles[row++ * columns + column] = view;
    }
  }
  write_atomically(path, png_sheet(tiles, columns));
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
