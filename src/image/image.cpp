#include "image/image.h"

#include <numeric>

#include "image/lanes.h"

namespace medley {

Image blended(Image x, float a, const Image& y, float b, float offset) {
  for (int64_t c = 0; c < x.channels; ++c) {
    lanes::blend(x.plane(c), a, y.plane(y.channels == 1 ? 0 : c), b, offset, x.area());
  }
  return x;
}

Image scaled(Image x, float a, float offset) {
  lanes::blend(x.plane(0), a, x.plane(0), 0, offset, x.size());
  return x;
}

Image clipped(Image image) {
  lanes::clip(image.plane(0), image.size(), false);
  return image;
}

Image quantised(Image image) {
  lanes::clip(image.plane(0), image.size(), true);
  return image;
}

Image luma(const Image& image) {
  if (image.channels == 1) return image;
  constexpr float kShares[]{0.299F, 0.587F, 0.114F};
  Image grey(1, image.height, image.width);
  for (int64_t c = 0; c < 3; ++c) lanes::blend(grey.plane(0), 1, image.plane(c), kShares[c], 0, image.area());
  return grey;
}

Image with_channels(const Image& image, int64_t channels) {
  if (image.channels == channels) return image;
  return blended(Image(channels, image.height, image.width), 0, luma(image), 1);
}

float mean_of(const float* values, int64_t count) {
  return static_cast<float>(std::accumulate(values, values + count, 0.0) / static_cast<double>(count));
}

}  // namespace medley
