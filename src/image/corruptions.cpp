// The constants are those of the CIFAR generator, for values from 0 to 1 and sides near 32. Each table has a row for
// each severity.
#include "image/corruptions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>

#include "formats/images/jpeg.h"
#include "image/filters.h"
#include "image/textures.h"
#include "medley/errors.h"

namespace medley {
namespace {

template <class Row>
using Table = std::array<Row, kMaxSeverity>;
using Two = std::pair<float, float>;

template <class Change>
Image with_each_value(Image image, const Change& change) {
  for (float& value : image.values) value = static_cast<float>(change(value));
  return image;
}

// By inverting the distribution function, which is exact in float64 for means up to about 700.
double poisson(double mean, Stream& stream) {
  double count = 0;
  double mass = std::exp(-mean);
  double left = stream.uniform() - mass;
  while (left > 0 && mass > 0) {
    mass *= mean / ++count;
    left -= mass;
  }
  return count;
}

Image gaussian_noise(const Image& image, int row, Stream& stream) {
  const double sigma = kWhite * Table<double>{0.04, 0.06, 0.08, 0.09, 0.10}[row];
  return with_each_value(image, [&](float value) { return value + sigma * stream.normal(); });
}

Image shot_noise(const Image& image, int row, Stream& stream) {
  const double photons = Table<double>{500, 250, 100, 75, 50}[row] / kWhite;
  return with_each_value(image, [&](float value) { return poisson(photons * value, stream) / photons; });
}

Image impulse_noise(const Image& image, int row, Stream& stream) {
  const double share = Table<double>{0.01, 0.02, 0.03, 0.05, 0.07}[row];
  return with_each_value(image, [&](float value) {
    return stream.uniform() < share ? kWhite * static_cast<float>(stream.below(2)) : value;
  });
}

Image defocus_blur(const Image& image, int row, Stream& /*stream*/) {
  const auto [radius, sigma] = Table<Two>{{{0.3, 0.4}, {0.4, 0.5}, {0.5, 0.6}, {1, 0.2}, {1.5, 0.1}}}[row];
  Image sum(image.channels, image.height, image.width);
  float count = 0;
  for (const int y : {-1, 0, 1}) {
    for (const int x : {-1, 0, 1}) {
      if (std::hypot(y, x) > radius) continue;
      sum = blended(std::move(sum), 1, cropped(image, {y, x, image.height, image.width}, Border::kMirror), 1);
      ++count;
    }
  }
  return blurred(scaled(std::move(sum), 1 / count), sigma, 1, Border::kMirror);
}

// The generator means to swap pixels, but on colour images it copies them. That is kept.
Image glass_blur(const Image& image, int row, Stream& stream) {
  const auto [sigma, passes] =
      Table<std::pair<double, int>>{{{0.05, 1}, {0.25, 1}, {0.4, 1}, {0.25, 2}, {0.4, 2}}}[row];
  Image glass = quantised(blurred(image, sigma));
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = image.height - 1; y >= 2; --y) {
      for (int64_t x = image.width - 1; x >= 2; --x) {
        const int64_t from_y = y - stream.below(2);
        const int64_t from_x = x - stream.below(2);
        for (int64_t c = 0; c < image.channels; ++c) glass.at(c, y, x) = glass.at(c, from_y, from_x);
      }
    }
  }
  return blurred(glass, sigma);
}

Image motion_blur(const Image& image, int row, Stream& stream) {
  const auto [radius, sigma] = Table<std::pair<int, double>>{{{6, 1}, {6, 1.5}, {6, 2}, {8, 2}, {9, 2.5}}}[row];
  return streaked(image, radius, sigma, stream.uniform(-45, 45));
}

Image zoom_blur(const Image& image, int row, Stream& /*stream*/) {
  const int count = Table<int>{7, 12, 16, 21, 26}[row];
  Image sum = image;
  for (int step = 0; step < count; ++step) sum = blended(std::move(sum), 1, zoomed(image, 1 + 0.01 * step), 1);
  return scaled(std::move(sum), 1 / static_cast<float>(count + 1));
}

Image snow(const Image& image, int row, Stream& stream) {
  struct Snow {
    double mean, deviation, zoom, threshold;
    int radius;
    double sigma;
    float kept;
  };
  const Snow how = Table<Snow>{{{0.1, 0.2, 1, 0.6, 8, 3, 0.95},
                                {0.1, 0.2, 1, 0.5, 10, 4, 0.9},
                                {0.15, 0.3, 1.75, 0.55, 10, 4, 0.9},
                                {0.25, 0.3, 2.25, 0.6, 12, 6, 0.85},
                                {0.3, 0.3, 1.25, 0.65, 14, 12, 0.8}}}[row];
  Image flakes = drawn_plane(image.height, image.width, [&] { return how.mean + how.deviation * stream.normal(); });
  flakes = with_each_value(zoomed(flakes, how.zoom),
                           [&](float value) { return value < how.threshold ? 0 : kWhite * value; });
  flakes = streaked(quantised(std::move(flakes)), how.radius, how.sigma, stream.uniform(-135, -45));

  const Image glare = scaled(luma(image), 1.5, kWhite / 2);
  Image snowy = image;
  for (int64_t i = 0; i < image.size(); ++i) {
    const int64_t pixel = i % image.area();
    const float value = image.values[i];
    snowy.values[i] = std::lerp(std::max(value, glare.values[pixel]), value, how.kept) + flakes.values[pixel] +
                      flakes.values[image.area() - 1 - pixel];
  }
  return snowy;
}

Image frost(const Image& image, int row, Stream& stream) {
  const auto [kept, added] = Table<Two>{{{1, 0.2}, {1, 0.3}, {0.9, 0.4}, {0.85, 0.4}, {0.75, 0.45}}}[row];
  return blended(image, kept, with_channels(frost_texture(image.height, image.width, stream), image.channels), added);
}

Image fog(const Image& image, int row, Stream& stream) {
  const auto [depth, decay] = Table<Two>{{{0.2, 3}, {0.5, 3}, {0.75, 2.5}, {1, 2}, {1.5, 1.75}}}[row];
  const float top = std::ranges::max(image.values);
  const float dimming = top / (top + kWhite * depth);
  return blended(image, dimming, plasma(image.height, image.width, decay, stream), dimming * kWhite * depth);
}

// Raises the value of HSV.
Image brightness(const Image& image, int row, Stream& /*stream*/) {
  const float rise = kWhite * Table<float>{0.05, 0.1, 0.15, 0.2, 0.3}[row];
  Image bright = image;
  for (int64_t pixel = 0; pixel < image.area(); ++pixel) {
    float value = 0;
    for (int64_t c = 0; c < image.channels; ++c) value = std::max(value, image.plane(c)[pixel]);
    const float raised = std::min(value + rise, kWhite);
    for (int64_t c = 0; c < image.channels; ++c) {
      bright.plane(c)[pixel] = value == 0 ? raised : image.plane(c)[pixel] * raised / value;
    }
  }
  return bright;
}

Image contrast(const Image& image, int row, Stream& /*stream*/) {
  const float factor = Table<float>{0.75, 0.5, 0.4, 0.3, 0.15}[row];
  Image means = image;
  for (int64_t c = 0; c < image.channels; ++c)
    std::fill_n(means.plane(c), image.area(), mean_of(image.plane(c), image.area()));
  return blended(image, factor, means, 1 - factor);
}

using Point = std::complex<double>;  // x + iy

// The image whose pixel at each point is this one's value at source(point).
template <class Source>
Image pulled(const Image& image, Border border, const Source& source) {
  Image out = image;
  for (int64_t y = 0; y < image.height; ++y) {
    for (int64_t x = 0; x < image.width; ++x) {
      const Point from = source(Point(static_cast<double>(x), static_cast<double>(y)), y * image.width + x);
      for (int64_t c = 0; c < image.channels; ++c)
        out.at(c, y, x) = value_at(image, c, from.imag(), from.real(), border);
    }
  }
  return out;
}

// The affine map that moves three corners of a central square by up to `reach` each way.
Image skewed(const Image& image, double reach, Stream& stream) {
  const Point centre(std::floor(static_cast<double>(image.width) / 2),
                     std::floor(static_cast<double>(image.height) / 2));
  const double half = std::max(std::floor(static_cast<double>(std::min(image.height, image.width)) / 3), 1.0);
  const std::array old{centre + Point(half, -half), centre + Point(half, half), centre + Point(-half, -half)};
  std::array moved = old;
  for (Point& point : moved) point += Point{stream.uniform(-reach, reach), stream.uniform(-reach, reach)};
  const auto cross = [](Point a, Point b) { return (std::conj(a) * b).imag(); };
  const Point u = moved[1] - moved[0];
  const Point v = moved[2] - moved[0];
  return pulled(image, Border::kMirror, [&](Point point, int64_t /*pixel*/) {
    const Point offset = (point - moved[0]) / cross(u, v);
    return old[0] + cross(offset, v) * (old[1] - old[0]) + cross(u, offset) * (old[2] - old[0]);
  });
}

Image elastic(const Image& image, int row, Stream& stream) {
  struct Elastic {
    double strength, sigma, reach;  // in sides
  };
  const Elastic how =
      Table<Elastic>{{{0, 0, 0.08}, {0.05, 0.2, 0.07}, {0.08, 0.06, 0.06}, {0.1, 0.04, 0.05}, {0.1, 0.03, 0.03}}}[row];
  const auto side = static_cast<double>(std::min(image.height, image.width));
  Image skew = skewed(image, how.reach * side, stream);
  if (how.strength == 0) return skew;
  const auto field = [&] {
    return blurred(drawn_plane(image.height, image.width, [&] { return stream.uniform(-1, 1); }), how.sigma * side,
                   std::lround(3 * how.sigma * side), Border::kSymmetric);
  };
  const Image across = field();
  const Image down = field();
  return pulled(skew, Border::kSymmetric, [&](Point point, int64_t pixel) {
    return point + how.strength * side * Point(across.values[pixel], down.values[pixel]);
  });
}

Image pixelate(const Image& image, int row, Stream& /*stream*/) {
  const int percent = Table<int>{95, 90, 85, 75, 65}[row];
  const auto less = [&](int64_t side) { return std::max<int64_t>(side * percent / 100, 1); };
  const Image small = resized(image, less(image.height), less(image.width), Resampling::kBox);
  return resized(small, image.height, image.width, Resampling::kBox);
}

Image jpeg(const Image& image, int row, Stream& /*stream*/) {
  return through_jpeg(image, Table<int>{80, 65, 58, 50, 40}[row]);
}

struct Corruption {
  const char* name;
  Image (*apply)(const Image& image, int row, Stream& stream);
};

constexpr std::array<Corruption, 15> kCorruptions{{{"gaussian_noise", gaussian_noise},
                                                   {"shot_noise", shot_noise},
                                                   {"impulse_noise", impulse_noise},
                                                   {"defocus_blur", defocus_blur},
                                                   {"glass_blur", glass_blur},
                                                   {"motion_blur", motion_blur},
                                                   {"zoom_blur", zoom_blur},
                                                   {"snow", snow},
                                                   {"frost", frost},
                                                   {"fog", fog},
                                                   {"brightness", brightness},
                                                   {"contrast", contrast},
                                                   {"elastic", elastic},
                                                   {"pixelate", pixelate},
                                                   {"jpeg", jpeg}}};

}  // namespace

const std::vector<std::string>& corruption_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all(kCorruptions.size());
    std::ranges::transform(kCorruptions, all.begin(), &Corruption::name);
    return all;
  }();
  return names;
}

Image corrupted(const Image& image, const std::string& name, int severity, Stream& stream) {
  const auto* found = std::ranges::find(kCorruptions, name, &Corruption::name);
  if (found == kCorruptions.end() || severity < 1 || severity > kMaxSeverity) {
    throw RunError("there is no corruption \"{}\" of severity {}", name, severity);
  }
  return clipped(found->apply(image, severity - 1, stream));
}

}  // namespace medley
