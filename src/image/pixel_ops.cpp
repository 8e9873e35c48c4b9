#include "image/pixel_ops.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace medley {
namespace {

constexpr int kLevels = 256;
using Histogram = std::array<int64_t, kLevels>;

template <class Map>
void remap(std::span<float> values, const Map& map) {
  std::array<float, kLevels> table{};
  for (int level = 0; level < kLevels; ++level)
    table[level] = static_cast<float>(std::clamp<int64_t>(map(level), 0, 255));
  for (float& value : values) value = table[static_cast<uint8_t>(value)];
}

// Calls `change(plane, histogram, lowest level, highest level)` for each channel that has more than one level.
template <class Change>
Image by_histogram(Image image, const Change& change) {
  for (int64_t c = 0; c < image.channels; ++c) {
    const std::span<float> plane(image.plane(c), image.area());
    Histogram counts{};
    for (const float value : plane) ++counts[static_cast<uint8_t>(value)];
    int low = 0;
    int high = kLevels - 1;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;
    if (low < high) change(plane, counts, low, high);
  }
  return image;
}

}  // namespace

Image autocontrast(Image image) {
  return by_histogram(std::move(image), [](std::span<float> plane, const Histogram& /*counts*/, int low, int high) {
    const double scale = 255.0 / (high - low);
    const double offset = -low * scale;
    remap(plane, [&](int level) {
      const double stretched = level * scale;  // rounded before the sum, as in Pillow
      return static_cast<int64_t>(stretched + offset);
    });
  });
}

Image equalize(Image image) {
  return by_histogram(std::move(image), [](std::span<float> plane, const Histogram& counts, int /*low*/, int high) {
    const int64_t step = (std::ssize(plane) - counts[high]) / 255;
    if (step == 0) return;
    Histogram below{step / 2};
    for (int level = 1; level < kLevels; ++level) below[level] = below[level - 1] + counts[level - 1];
    remap(plane, [&](int level) { return below[level] / step; });
  });
}

Image posterize(Image image, int bits) {
  remap(image.values, [&](int level) { return level - level % (kLevels >> bits); });
  return image;
}

Image solarize(Image image, int threshold) {
  remap(image.values, [&](int level) { return level >= threshold ? 255 - level : level; });
  return image;
}

Image warped(const Image& image, const lanes::Affine& map, bool bilinear) {
  Image out(image.channels, image.height, image.width);
  for (int64_t c = 0; c < image.channels; ++c) {
    lanes::warp(image.plane(c), image.height, image.width, map, bilinear, out.plane(c));
  }
  return out;
}

Image rotated(const Image& image, double degrees, bool bilinear) {
  const auto cos = static_cast<float>(std::cos(degrees * std::numbers::pi / 180));
  const auto sin = static_cast<float>(std::sin(degrees * std::numbers::pi / 180));
  const float x = static_cast<float>(image.width) / 2;
  const float y = static_cast<float>(image.height) / 2;
  return warped(image, {cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y}, bilinear);
}

Image with_brightness(Image image, float factor) { return clipped(scaled(std::move(image), factor)); }

Image with_contrast(Image image, float factor) {
  const float mean = mean_of(luma(image).plane(0), image.area());
  return clipped(scaled(std::move(image), factor, (1 - factor) * mean));
}

Image with_saturation(Image image, float factor) {
  if (image.channels == 1) return image;
  const Image grey = luma(image);
  return clipped(blended(std::move(image), factor, grey, 1 - factor));
}

Image with_hue_turned(Image image, float turns) {
  if (image.channels == 3) lanes::turn_hue(image.plane(0), image.area(), turns);
  return image;
}

}  // namespace medley
