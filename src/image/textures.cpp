#include "image/textures.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "image/filters.h"

namespace medley {
namespace {

float& wrapped(Image& plane, int64_t y, int64_t x) {
  return plane.at(0, (y % plane.height + plane.height) % plane.height, (x % plane.width + plane.width) % plane.width);
}

Image standardised(Image plane) {
  const float mean = mean_of(plane.plane(0), plane.size());
  double squares = 0;
  for (const float value : plane.values) squares += (value - mean) * (value - mean);
  const auto scale = static_cast<float>(squares > 0 ? std::sqrt(static_cast<double>(plane.size()) / squares) : 0);
  return scaled(std::move(plane), scale, -mean * scale);
}

// Twelve for every 32×32 pixels.
Image needles(int64_t height, int64_t width, Stream& stream) {
  Image plane(1, height, width);
  for (int64_t needle = std::max<int64_t>(12 * plane.area() / 1024, 12); needle > 0; --needle) {
    const double y = stream.uniform(0, static_cast<double>(height));
    const double x = stream.uniform(0, static_cast<double>(width));
    const double angle = stream.uniform(0, 2 * std::numbers::pi);
    const auto length = static_cast<int>(stream.uniform(4, 12));
    for (int step = 0; step <= length; ++step) {
      wrapped(plane, std::lround(y + step * std::sin(angle)), std::lround(x + step * std::cos(angle))) = 1;
    }
  }
  return plane;
}

}  // namespace

Image drawn_plane(int64_t height, int64_t width, const std::function<double()>& draw) {
  Image plane(1, height, width);
  for (float& value : plane.values) value = static_cast<float>(draw());
  return plane;
}

// The grid wraps around and its sides are powers of two. A strip of an image gets a strip of square cells.
Image plasma(int64_t height, int64_t width, double decay, Stream& stream) {
  const auto ceiling = [](int64_t side) {
    return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(side, 2)));
  };
  Image grid(1, ceiling(height), ceiling(width));
  double amplitude = 1;
  for (int64_t half = std::min(grid.height, grid.width) / 2; half >= 1; half /= 2) {
    // Sets every point (top, left) + 2·half·(i, j) from its neighbours at ±(dy, dx) and at ±(dx, −dy).
    const auto set_points = [&](int64_t top, int64_t left, int64_t dy, int64_t dx) {
      for (int64_t y = top; y < grid.height; y += 2 * half) {
        for (int64_t x = left; x < grid.width; x += 2 * half) {
          const float sum = wrapped(grid, y + dy, x + dx) + wrapped(grid, y - dy, x - dx) +
                            wrapped(grid, y + dx, x - dy) + wrapped(grid, y - dx, x + dy);
          grid.at(0, y, x) = static_cast<float>(sum / 4 + stream.uniform(-amplitude, amplitude));
        }
      }
    };
    set_points(half, half, half, half);
    set_points(0, half, 0, half);
    set_points(half, 0, 0, half);
    amplitude /= decay * decay;
  }
  const auto [low, high] = std::ranges::minmax(grid.values);
  return scaled(cropped(grid, {0, 0, height, width}, Border::kBlack), 1 / (high - low), -low / (high - low));
}

Image frost_texture(int64_t height, int64_t width, Stream& stream) {
  struct Pane {
    std::array<float, 3> colour;
    float contrast;
  };
  // The five photographs, two of which are alike.
  constexpr std::array kPanes{Pane{{0.30F, 0.58F, 0.65F}, 0.06F}, Pane{{0.79F, 0.81F, 0.84F}, 0.07F},
                              Pane{{0.79F, 0.81F, 0.84F}, 0.07F}, Pane{{0.54F, 0.60F, 0.65F}, 0.10F},
                              Pane{{0.44F, 0.48F, 0.53F}, 0.14F}};
  const Pane& pane = kPanes[stream.below(kPanes.size())];
  Image pattern = standardised(blurred(drawn_plane(height, width, [&] { return stream.normal(); }), 0.5));
  pattern = blended(std::move(pattern), 1, standardised(needles(height, width, stream)), 0.6F);
  pattern = blended(std::move(pattern), 1, standardised(plasma(height, width, 1.5, stream)), 0.4F);
  const auto offset = static_cast<float>(0.05 * stream.normal());

  Image frost(3, height, width);
  for (int64_t c = 0; c < 3; ++c) std::fill_n(frost.plane(c), frost.area(), pane.colour[c] + offset);
  return clipped(blended(std::move(frost), kWhite, standardised(std::move(pattern)), kWhite * pane.contrast));
}

}  // namespace medley
