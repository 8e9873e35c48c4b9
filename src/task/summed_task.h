// What the tasks beside classification have in common: targets that are numbers, and statistics that are plain sums.
#pragma once

#include "task/task.h"

namespace medley {

/// Its statistics begin with the number of samples, and of those whose scores were not finite.
class SummedTask : public Task {
 public:
  int64_t head_width(const Names& outputs, int64_t /*room*/) const final { return std::ssize(outputs); }
  Tensor targets(const View& data, std::span<const int64_t> positions) const final;
  std::unique_ptr<Scorer> scorer(const View& data, int64_t width) const final;
  int64_t sums_size(int64_t width) const final { return kOwnSumsFrom + own_sums_size(width); }
  Schema statistics_schema(int64_t width, int64_t sets) const final;
  Arrays pack(std::span<const Statistics> sets, int64_t width) const final;
  void unpack(const Arrays& fields, int64_t width, std::span<Statistics> sets) const final;
  Named<Figure> measures(const Statistics& statistics, const Target& target) const final;
  void describe(const Statistics& /*statistics*/, RunSummary& /*summary*/) const final {}

  /// For float64 scores [samples, width] and targets, both on the CPU and finite, of at least one sample.
  virtual Numbers own_sums(const Tensor& scores, const Tensor& targets) const = 0;

 private:
  static constexpr int64_t kOwnSumsFrom = 2;

  virtual int64_t own_sums_size(int64_t width) const = 0;
  /// Without samples it gets zeros, and its values are not used.
  virtual Named<Figure> measures_of(std::span<const double> own_sums, double samples, const Target& target) const = 0;
};

/// Nothing unless `whole` is positive.
inline Figure share_of(double part, double whole) { return whole > 0 ? Figure(part / whole) : std::nullopt; }

const Task& multilabel_task();
const Task& regression_task();
const Task& survival_task();

}  // namespace medley
