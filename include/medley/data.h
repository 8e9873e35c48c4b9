// Samples, as a method sees them.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "medley/array.h"

namespace medley {

enum class Modality : uint8_t {
  kImage,   ///< [channels, height, width]
  kTable,   ///< [columns]
  kSensor,  ///< [channels, 1, time]
  kText,    ///< [length] token ids as float32: a start token, the words, and then zeros
};

/// What a network must know of its input.
struct SampleType {
  Modality modality = Modality::kImage;
  Shape shape;
  int64_t vocabulary = 0;  ///< Of text: the number of token ids.

  bool operator==(const SampleType&) const = default;
};

/// What is learnt from the samples. It decides the targets, the loss and the measures.
enum class TaskKind : uint8_t { kClassification, kMultilabel, kRegression, kSurvival };

/// An input of a table that is the product of two others.
struct Interaction {
  int64_t input = 0;
  std::array<int64_t, 2> factors{};
  std::array<double, 2> offsets{};  ///< What standardising took from each factor.
};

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

struct Dataset;
using Rows = std::vector<int64_t>;

/// Some rows of a data set, in a fixed order. It gives no way to any other row. Copies share the samples.
class View {
 public:
  View() = default;
  View(std::shared_ptr<const Dataset> data, Rows rows) : data_(std::move(data)), rows_(std::move(rows)) {}

  int64_t size() const { return std::ssize(rows_); }
  Shape sample_shape() const;
  TaskKind task() const;
  int64_t classes() const;
  int64_t label(int64_t position) const;
  std::vector<int64_t> labels() const;
  /// For any task but classification, float64 [samples, targets]: a 0 or 1 for each label, the standardised number to
  /// predict, or the time and then 1 for an event or 0 for censoring.
  Array targets() const;
  /// A number for each sample, which those of one `split.group` share. Empty if there are no groups.
  std::vector<int64_t> groups() const;
  /// The number of samples in each class, for at least `classes` of them: a head may have room for more than the data
  /// has.
  std::vector<int64_t> histogram(int64_t classes = 0) const;
  /// Writes the samples at `positions` one after another, as the network should see them.
  void read(std::span<const int64_t> positions, float* out) const;
  Image image(int64_t position) const;
  /// Writes an image, such as an augmented one, as the network should see it.
  void scale(const Image& image, float* out) const;
  /// Of a table: for each categorical column, the input that stands for its reference level.
  const std::vector<int64_t>& reference_columns() const;
  const std::vector<Interaction>& interactions() const;
  /// The samples at `positions`.
  View part(std::span<const int64_t> positions) const;

 private:
  friend struct ViewParts;

  std::shared_ptr<const Dataset> data_;
  Rows rows_;
};

}  // namespace medley
