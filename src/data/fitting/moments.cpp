#include "data/fitting/moments.h"

#include <cmath>

#include "core/quad.h"

namespace medley {
namespace {

constexpr int64_t kParts = 4;
constexpr int kPartBits = 26;

// Of each column's distances from its `origin`.
struct Sums {
  explicit Sums(int64_t columns) : present(columns), origin(columns), first(columns), second(columns) {}

  std::vector<int64_t> present;
  Numbers origin;
  Numbers first;
  Numbers second;
};

template <class T>
Sums sums_of(const Dataset& data, const Rows& rows, int64_t columns, bool from_first_value) {
  const int64_t width = count_of(data.sample_shape());
  const int64_t each = width / data.sample_shape()[0];
  const std::span<const T> values = data.samples.values<T>();
  Sums sums(columns);
  for (const int64_t row : rows) {
    for (int64_t column = 0; column < columns; ++column) {
      for (const double value : values.subspan(row * width + column * each, each)) {
        if (std::isnan(value)) continue;
        if (sums.present[column]++ == 0 && from_first_value) sums.origin[column] = value;
        const double distance = value - sums.origin[column];
        sums.first[column] += distance;
        sums.second[column] += distance * distance;
      }
    }
  }
  return sums;
}

bool is_in_parts(const Array& field) { return field.shape().size() == 2; }

void add_to(const Array& field, int64_t column, Quad value) {
  if (!is_in_parts(field)) {
    field.values<double>()[column] += static_cast<double>(value);
    return;
  }
  for (int64_t part = 0; part < kParts; ++part) {
    int exponent = 0;
    const double fraction = std::frexp(static_cast<double>(value), &exponent);
    const double leading = std::ldexp(std::round(std::ldexp(fraction, kPartBits)), exponent - kPartBits);
    field.values<double>()[part * field.shape()[1] + column] += leading;
    value -= leading;
  }
}

Quad value_in(const Array& field, int64_t column) {
  Quad value = 0;
  for (int64_t at = column; at < field.count(); at += field.shape().back()) value += field.values<double>()[at];
  return value;
}

// `rounding` is what is left of a constant column's variance, as a part of its square.
template <class Real>
void scale_in(const Arrays& total, double rounding, InputFit& fit) {
  for (int64_t i = 0; i < std::ssize(fit.mean); ++i) {
    const auto count = static_cast<Real>(std::max<int64_t>(total.at("present").values<int64_t>()[i], 1));
    const Real mean = static_cast<Real>(value_in(total.at("sums"), i)) / count;
    const Real square = static_cast<Real>(value_in(total.at("squares"), i)) / count;
    const Real variance = square - mean * mean;
    fit.mean[i] = static_cast<double>(mean);
    fit.deviation[i] = variance > rounding * square ? std::sqrt(static_cast<double>(variance)) : 0;
  }
}

}  // namespace

Schema moment_fields(int64_t columns, const Reading& reading) {
  const std::vector<Extent> shape =
      reading.rules == 1 ? std::vector<Extent>{columns} : std::vector<Extent>{kParts, columns};
  return {{"present", Content::kCounts, DType::kInt64, {columns}},
          {"sums", Content::kMetrics, DType::kFloat64, shape},
          {"squares", Content::kMetrics, DType::kFloat64, shape}};
}

void add_moments(const Dataset& raw, const Rows& rows, int64_t columns, const Arrays& total) {
  const bool scaled = total.contains("sums");
  const Sums sums = (raw.samples.dtype() == DType::kFloat64
                         ? sums_of<double>
                         : sums_of<float>)(raw, rows, columns, scaled && is_in_parts(total.at("sums")));
  for (int64_t i = 0; i < columns; ++i) {
    if (total.contains("missing")) total.at("missing").values<int64_t>()[i] += std::ssize(rows) - sums.present[i];
    if (!scaled) continue;
    const Quad origin = sums.origin[i];
    const auto count = static_cast<Quad>(sums.present[i]);
    total.at("present").values<int64_t>()[i] += sums.present[i];
    add_to(total.at("sums"), i, count * origin + sums.first[i]);
    add_to(total.at("squares"), i, (count * origin + 2 * sums.first[i]) * origin + sums.second[i]);
  }
}

void add_moments(int64_t column, int64_t count, double mean, double deviation, const Arrays& total) {
  total.at("present").values<int64_t>()[column] += count;
  add_to(total.at("sums"), column, static_cast<Quad>(count) * mean);
  add_to(total.at("squares"), column,
         static_cast<Quad>(count) * (static_cast<Quad>(mean) * mean + deviation * deviation));
}

void scale_by(const Arrays& total, InputFit& fit) {
  is_in_parts(total.at("sums")) ? scale_in<Quad>(total, 1e-30, fit) : scale_in<double>(total, 1e-14, fit);
}

}  // namespace medley
