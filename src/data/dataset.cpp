#include "data/dataset.h"

#include <algorithm>
#include <cmath>

#include "medley/errors.h"

namespace medley {
namespace {

// The mean and the deviation of a channel.
std::pair<float, float> of_channel(const Scaling& scaling, int64_t channel) {
  return {scaling.mean[channel % scaling.mean.size()], scaling.deviation[channel % scaling.deviation.size()]};
}

template <class Pixel>
void scale(const Pixel* pixels, int64_t channels, int64_t area, const Scaling& scaling, float* out) {
  for (int64_t c = 0; c < channels; ++c) {
    const auto [mean, deviation] = of_channel(scaling, c);
    for (int64_t i = c * area; i < (c + 1) * area; ++i)
      out[i] = (static_cast<float>(pixels[i]) / kWhite - mean) / deviation;
  }
}

const Rows& own_or_common(const Split& split, int client, Rows Share::* own, Rows Split::* common) {
  const auto holds_none = [&](const Share& share) { return (share.*own).empty(); };
  return !(split.*common).empty() && std::ranges::all_of(split.shares, holds_none) ? split.*common
                                                                                   : split.shares[client].*own;
}

}  // namespace

void Scaling::apply(const Image& image, float* out) const {
  scale(image.plane(0), image.channels, image.area(), *this, out);
}

Side Dataset::official_side(int64_t row) const {
  if (row >= size() - official_test) return Side::kTest;
  return row >= size() - official_test - official_validation ? Side::kValidation : Side::kTrain;
}

Rows& Share::on(Side side) {
  if (side == Side::kTrain) return train;
  return side == Side::kTest ? test : validation;
}

std::optional<std::string> Dataset::why_not_images() const {
  const Shape shape = sample_shape();
  if (shape.size() != 3 || (shape[0] != 1 && shape[0] != 3)) {
    return fmt::format("its samples are {}, not 1 or 3 channels × height × width", fmt::join(shape, "×"));
  }
  if (modality != Modality::kImage) return "its samples are windows of a recording";
  if (samples.dtype() == DType::kUint8) return std::nullopt;
  const int64_t area = shape[1] * shape[2];
  for (int64_t plane = 0; plane < size() * shape[0]; ++plane) {
    const auto [mean, deviation] = of_channel(scaling, plane % shape[0]);
    const auto [low, high] = std::ranges::minmax(samples.values<float>().subspan(plane * area, area));
    for (const float value : {low, high}) {
      if (std::abs(value * deviation + mean - 0.5F) <= 0.501F) continue;
      return fmt::format("it holds the value {}, which no pixel becomes under data.mean and data.std", value);
    }
  }
  return std::nullopt;
}

Image Dataset::image(int64_t row) const {
  const Shape& shape = samples.shape();
  Image picture(shape[1], shape[2], shape[3]);
  if (samples.dtype() == DType::kUint8) {
    std::ranges::copy(samples.values<uint8_t>().subspan(row * picture.size(), picture.size()), picture.plane(0));
    return picture;
  }
  for (int64_t c = 0; c < picture.channels; ++c) {
    const std::pair<float, float> how = of_channel(scaling, c);
    std::ranges::transform(
        samples.values<float>().subspan((row * picture.channels + c) * picture.area(), picture.area()),
        picture.plane(c), [&](float value) { return kWhite * (value * how.second + how.first); });
  }
  return quantised(std::move(picture));
}

void Dataset::store(int64_t row, const Image& image) {
  if (samples.dtype() != DType::kUint8) return scaling.apply(image, &samples.values<float>()[row * image.size()]);
  std::ranges::transform(image.values, &samples.values<uint8_t>()[row * image.size()],
                         [](float value) { return static_cast<uint8_t>(value); });
}

const Rows& Split::test_of(int client) const { return own_or_common(*this, client, &Share::test, &Split::common_test); }

const Rows& Split::validation_of(int client) const {
  return own_or_common(*this, client, &Share::validation, &Split::common_validation);
}

Rows Split::in_stages(Rows rows, int64_t first, int64_t last) const {
  std::erase_if(rows, [&](int64_t row) { return stage_of(row) < first || stage_of(row) > last; });
  return rows;
}

int64_t part_of(int64_t count, double fraction) {
  return static_cast<int64_t>(std::floor(fraction * static_cast<double>(count) + 1e-6));
}

Shape View::sample_shape() const { return data_->sample_shape(); }

TaskKind View::task() const { return data_->task; }

int64_t View::classes() const { return data_->classes; }

int64_t View::label(int64_t position) const { return data_->labels[rows_[position]]; }

Image View::image(int64_t position) const { return data_->image(rows_[position]); }

void View::scale(const Image& image, float* out) const { data_->scaling.apply(image, out); }

const std::vector<int64_t>& View::reference_columns() const { return data_->reference_columns; }

std::vector<int64_t> View::histogram(int64_t classes) const {
  std::vector<int64_t> counts(std::max(classes, data_->classes));
  for (const int64_t row : rows_) ++counts[data_->labels[row]];
  return counts;
}

std::vector<int64_t> View::labels() const {
  std::vector<int64_t> all(rows_.size());
  std::ranges::transform(rows_, all.begin(), [&](int64_t row) { return data_->labels[row]; });
  return all;
}

const std::vector<Interaction>& View::interactions() const { return data_->interactions; }

Array View::targets() const {
  const int64_t width = data_->targets.shape().back();
  Array targets(DType::kFloat64, {size(), width});
  auto out = targets.values<double>().begin();
  for (const int64_t row : rows_) {
    for (const double value : data_->targets.values<double>().subspan(row * width, width))
      *out++ = (value - data_->target_scale.mean) / data_->target_scale.deviation;
  }
  return targets;
}

std::vector<int64_t> View::groups() const {
  std::vector<int64_t> all;
  if (!data_ || data_->groups.empty()) return all;
  std::ranges::transform(rows_, std::back_inserter(all), [&](int64_t row) { return data_->groups[row]; });
  return all;
}

View View::part(std::span<const int64_t> positions) const {
  Rows rows(positions.size());
  std::ranges::transform(positions, rows.begin(), [&](int64_t position) { return rows_[position]; });
  return {data_, std::move(rows)};
}

void View::read(std::span<const int64_t> positions, float* out) const {
  const int64_t width = count_of(sample_shape());
  const Array& samples = data_->samples;
  for (const int64_t position : positions) {
    const int64_t first = rows_[position] * width;
    if (samples.dtype() == DType::kUint8) {
      const int64_t channels = samples.shape()[1];
      medley::scale(&samples.values<uint8_t>()[first], channels, width / channels, data_->scaling, out);
    } else {
      std::ranges::copy(samples.values<float>().subspan(first, width), out);
    }
    out += width;
  }
}

Dataset concatenate(std::vector<Dataset> parts, int64_t classes) {
  Dataset all{.classes = classes};
  for (const Dataset& part : parts) {
    all.labels.insert(all.labels.end(), part.labels.begin(), part.labels.end());
    all.official_test += part.official_test;
  }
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
