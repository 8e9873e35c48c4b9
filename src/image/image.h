#pragma once

#include <cstdint>
#include <vector>

namespace medley {

/// The value of a fully lit pixel.
inline constexpr float kWhite = 255;

/// A grey or RGB picture, plane after plane, on the scale of 8-bit pixels: 0 to 255.
struct Image {
  Image(int64_t planes, int64_t rows, int64_t columns, float fill = 0)
      : channels(planes), height(rows), width(columns), values(planes * rows * columns, fill) {}

  int64_t area() const { return height * width; }
  int64_t size() const { return channels * area(); }
  float* plane(int64_t channel) { return values.data() + channel * area(); }
  const float* plane(int64_t channel) const { return values.data() + channel * area(); }
  float& at(int64_t channel, int64_t y, int64_t x) { return plane(channel)[y * width + x]; }
  float at(int64_t channel, int64_t y, int64_t x) const { return plane(channel)[y * width + x]; }

  bool operator==(const Image&) const = default;

  int64_t channels;
  int64_t height;
  int64_t width;
  std::vector<float> values;
};

/// a·x + b·y + offset. If `y` has one channel, it serves for all of `x`'s.
Image blended(Image x, float a, const Image& y, float b, float offset = 0);
/// a·x + offset.
Image scaled(Image x, float a, float offset = 0);
/// Held to 0 … 255.
Image clipped(Image image);
/// Held to 0 … 255 and rounded to the nearest whole value.
Image quantised(Image image);

/// One channel: 0.299 R + 0.587 G + 0.114 B, or a grey image itself.
Image luma(const Image& image);
/// As 1 channel or 3.
Image with_channels(const Image& image, int64_t channels);

float mean_of(const float* values, int64_t count);

}  // namespace medley
