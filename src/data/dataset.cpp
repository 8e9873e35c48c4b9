#include "data/dataset.h"

#include <algorithm>

namespace medley {

std::vector<int64_t> View::histogram() const {
  std::vector<int64_t> counts(classes());
  for (const int64_t row : rows_) ++counts[data_->labels[row]];
  return counts;
}

void View::read(std::span<const int64_t> positions, float* out) const {
  const int64_t width = count_of(sample_shape());
  const Array& samples = data_->samples;
  for (const int64_t position : positions) {
    const int64_t first = rows_[position] * width;
    if (samples.dtype() == DType::kUint8) {
      std::ranges::transform(samples.values<uint8_t>().subspan(first, width), out,
                             [](uint8_t pixel) { return (static_cast<float>(pixel) / 255 - 0.5F) / 0.5F; });
    } else {
      std::ranges::copy(samples.values<float>().subspan(first, width), out);
    }
    out += width;
  }
}

Dataset concatenate(std::vector<Dataset> parts, int64_t classes) {
  Dataset all{.classes = classes};
  for (const Dataset& part : parts) all.labels.insert(all.labels.end(), part.labels.begin(), part.labels.end());
  Shape shape = parts.front().samples.shape();
  shape[0] = all.size();
  all.samples = Array(parts.front().samples.dtype(), shape);
  auto out = all.samples.bytes().begin();
  for (Dataset& part : parts) {
    out = std::ranges::copy(part.samples.bytes(), out).out;
    part = {};
  }
  return all;
}

}  // namespace medley
