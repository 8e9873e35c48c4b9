#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/array.h"

namespace medley {

/// Limits on a data set. Readers hold a file's claims to them before they allocate.
inline constexpr int64_t kMaxDataBytes = int64_t{16} << 30U;
inline constexpr int64_t kMaxSampleValues = int64_t{1} << 22U;
inline constexpr int64_t kMaxClasses = 10'000;
inline constexpr int64_t kMaxClients = 100'000;

using Rows = std::vector<int64_t>;

/// Labelled samples in memory.
struct Dataset {
  /// [n, ...]. uint8 pixels are scaled to [−1, 1] when a batch is read; float32 values are used as they are.
  Array samples;
  std::vector<int64_t> labels;
  int64_t classes = 0;

  int64_t size() const { return std::ssize(labels); }
  Shape sample_shape() const { return {samples.shape().begin() + 1, samples.shape().end()}; }
};

/// The rows of a data set that one client holds.
struct Share {
  Rows train;
  Rows validation;
  Rows test;

  bool operator==(const Share&) const = default;
};

/// What a reader found.
struct Corpus {
  std::shared_ptr<const Dataset> data;
  std::vector<Share> shares;       ///< One for each client, if the files are already split by client.
  std::vector<std::string> files;  ///< Every file that was read.
  std::vector<std::string> warnings;
};

/// Some rows of a data set, in a fixed order.
class View {
 public:
  View(std::shared_ptr<const Dataset> data, Rows rows) : data_(std::move(data)), rows_(std::move(rows)) {}

  int64_t size() const { return std::ssize(rows_); }
  Shape sample_shape() const { return data_->sample_shape(); }
  int64_t classes() const { return data_->classes; }
  int64_t label(int64_t position) const { return data_->labels[rows_[position]]; }
  /// The number of samples in each class.
  std::vector<int64_t> histogram() const;
  /// Writes the samples at `positions` one after another, as the network should see them.
  void read(std::span<const int64_t> positions, float* out) const;

 private:
  std::shared_ptr<const Dataset> data_;
  Rows rows_;
};

/// Joins parts that agree in type and sample shape. Each part's memory is released as soon as it is copied.
Dataset concatenate(std::vector<Dataset> parts, int64_t classes);

}  // namespace medley
