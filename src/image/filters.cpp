#include "image/filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "image/lanes.h"

namespace medley {
namespace {

using lanes::Tap;

constexpr int64_t kOutside = -1;

int64_t fold(int64_t index, int64_t size, Border border) {
  if (index >= 0 && index < size) return index;
  if (border == Border::kBlack) return kOutside;
  if (border == Border::kReplicate || size == 1) return std::clamp<int64_t>(index, 0, size - 1);
  const bool mirror = border == Border::kMirror;
  const int64_t period = mirror ? 2 * size - 2 : 2 * size;
  const int64_t phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - (mirror ? 0 : 1);
}

// Makes `rows` new rows of each plane and turns the result on its side, so that a second call does the columns.
// `fill(row, size, taps)` lists a new row's sources among `size` old ones. Their weights are brought to a sum of 1.
template <class Fill>
Image mix_and_turn(const Image& image, int64_t rows, const Fill& fill) {
  Image turned(image.channels, image.width, rows);
  std::vector<Tap> taps;
  std::vector<float> line(image.width);
  for (int64_t row = 0; row < rows; ++row) {
    taps.clear();
    fill(row, image.height, taps);
    float total = 0;
    for (const Tap& tap : taps) total += tap.weight;
    for (Tap& tap : taps) tap.weight /= total;
    for (int64_t c = 0; c < image.channels; ++c) {
      lanes::mix_rows(image.plane(c), image.width, taps, line.data());
      for (int64_t x = 0; x < image.width; ++x) turned.at(c, x, row) = line[x];
    }
  }
  return turned;
}

std::vector<float> bell(double sigma, int64_t last) {
  std::vector<float> weights(last + 1);
  for (int64_t i = 0; i <= last; ++i) {
    weights[i] = static_cast<float>(std::exp(-static_cast<double>(i * i) / (2 * sigma * sigma)));
  }
  return weights;
}

auto resampling_to(int64_t outputs, Resampling how) {
  return [=](int64_t row, int64_t size, std::vector<Tap>& taps) {
    const double step = static_cast<double>(size) / static_cast<double>(outputs);
    const double reach = std::max(step, 1.0);
    const double centre = (static_cast<double>(row) + 0.5) * step;
    const int64_t end = std::min(static_cast<int64_t>(centre + reach) + 1, size);
    for (int64_t source = std::max<int64_t>(static_cast<int64_t>(centre - reach), 0); source < end; ++source) {
      const double distance = (static_cast<double>(source) - centre + 0.5) * (1 / reach);
      const double box = distance > -0.5 && distance <= 0.5 ? 1 : 0;
      const double weight = how == Resampling::kBox ? box : 1 - std::abs(distance);
      if (weight > 0) taps.push_back({source, static_cast<float>(weight)});
    }
  };
}

}  // namespace

Image cropped(const Image& image, const Box& box, Border border) {
  std::vector<int64_t> columns(box.width);
  for (int64_t x = 0; x < box.width; ++x) columns[x] = fold(box.left + x, image.width, border);
  Image part(image.channels, box.height, box.width);
  for (int64_t y = 0; y < box.height; ++y) {
    const int64_t row = fold(box.top + y, image.height, border);
    for (int64_t c = 0; c < image.channels && row != kOutside; ++c) {
      for (int64_t x = 0; x < box.width; ++x)
        part.at(c, y, x) = columns[x] == kOutside ? 0 : image.at(c, row, columns[x]);
    }
  }
  return part;
}

Image flipped(Image image) {
  for (auto row = image.values.begin(); row != image.values.end(); row += image.width)
    std::reverse(row, row + image.width);
  return image;
}

Image blurred(const Image& image, double sigma, int64_t radius, Border border) {
  const std::vector<float> weights = bell(sigma, radius);
  const auto fill = [&](int64_t row, int64_t size, std::vector<Tap>& taps) {
    for (int64_t i = -radius; i <= radius; ++i) {
      const int64_t source = fold(row + i, size, border);
      if (source != kOutside) taps.push_back({source, weights[std::abs(i)]});
    }
  };
  return mix_and_turn(mix_and_turn(image, image.height, fill), image.width, fill);
}

Image blurred(const Image& image, double sigma) {
  return blurred(image, sigma, std::lround(4 * sigma), Border::kReplicate);
}

Image streaked(const Image& image, int64_t radius, double sigma, double degrees) {
  const double angle = degrees * std::numbers::pi / 180;
  const auto whole = [](double distance) { return static_cast<int64_t>(std::ceil(distance - 0.5)); };
  Image sum(image.channels, image.height, image.width);
  float total = 0;
  double step = 0;
  for (const float weight : bell(sigma, 2 * radius)) {
    const Box moved{whole(step * std::sin(angle)), whole(step * std::cos(angle)), image.height, image.width};
    sum = blended(std::move(sum), 1, cropped(image, moved, Border::kReplicate), weight);
    total += weight;
    ++step;
  }
  return scaled(std::move(sum), 1 / total);
}

Image resized(const Image& image, int64_t height, int64_t width, Resampling how) {
  return mix_and_turn(mix_and_turn(image, height, resampling_to(height, how)), width, resampling_to(width, how));
}

// The central ⌈size / factor⌉ pixels are stretched with their corners aligned, and the centre of that is kept.
Image zoomed(const Image& image, double factor) {
  const auto fill = [factor](int64_t row, int64_t size, std::vector<Tap>& taps) {
    const auto kept = static_cast<int64_t>(std::ceil(static_cast<double>(size) / factor));
    const int64_t stretched = std::lround(static_cast<double>(kept) * factor);
    const int64_t span = std::max<int64_t>(stretched - 1, 1);
    const int64_t place = (row + (stretched - size) / 2) * (kept - 1);  // in units of 1 / span
    const int64_t source = (size - kept) / 2 + place / span;
    taps.push_back({source, static_cast<float>(span - place % span)});
    if (place % span != 0) taps.push_back({source + 1, static_cast<float>(place % span)});
  };
  return mix_and_turn(mix_and_turn(image, image.height, fill), image.width, fill);
}

float value_at(const Image& image, int64_t channel, double y, double x, Border border) {
  const auto top = static_cast<int64_t>(std::floor(y));
  const auto left = static_cast<int64_t>(std::floor(x));
  const auto along = [&](int64_t row) {
    const int64_t inside = fold(row, image.height, border);
    return std::lerp(image.at(channel, inside, fold(left, image.width, border)),
                     image.at(channel, inside, fold(left + 1, image.width, border)), x - std::floor(x));
  };
  return static_cast<float>(std::lerp(along(top), along(top + 1), y - std::floor(y)));
}

}  // namespace medley
