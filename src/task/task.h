// All that depends on what is learnt: the targets, the head's width, the loss, the measures, and the columns of a
// prediction. A new task is a file beside classification.cpp, a value of TaskKind, and a case in task_for().
#pragma once

#include <map>
#include <memory>
#include <span>

#include "data/dataset.h"
#include "medley/errors.h"
#include "medley/results.h"
#include "medley/training.h"

namespace medley {

/// What a task's measures are computed from. Those of several clients add up, so no sample need leave one.
struct Statistics {
  std::vector<double> sums;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;  ///< The cells of a table that are not 0.

  Statistics& operator+=(const Statistics& other);
};

/// Gathers the statistics of one predictor on some samples, a batch at a time and in their order.
class Scorer {
 public:
  virtual ~Scorer() = default;

  /// `scores` is undefined for a predictor that is no Rule.
  virtual void add(const Tensor& decisions, const Tensor& scores) = 0;
  virtual Statistics finish() const = 0;
};

/// What a run predicts.
struct Target {
  Names names;  ///< Of the classes or the outputs.
  std::optional<int64_t> positive;
  TargetScale scale;
};

/// It has no state. `width` is that of the head.
class Task {
 public:
  virtual ~Task() = default;

  virtual std::string_view name() const = 0;
  /// That of the loss's term.
  virtual std::string loss_name() const = 0;
  /// For data with these classes, under `data.max_classes`.
  virtual int64_t head_width(const Names& classes, int64_t room) const = 0;

  /// A batch's `labels`, for the samples at `positions`.
  virtual Tensor targets(const View& data, std::span<const int64_t> positions) const = 0;
  /// The mean over a batch, with which every objective begins.
  virtual Term loss(const Tensor& logits, const Batch& batch) const = 0;

  /// `data` must outlive it.
  virtual std::unique_ptr<Scorer> scorer(const View& data, int64_t width) const = 0;
  /// The most that Statistics::sums holds.
  virtual int64_t sums_size(int64_t width) const = 0;
  /// The fields in which a client sends its statistics on so many evaluation sets.
  virtual Schema statistics_schema(int64_t width, int64_t sets) const = 0;
  virtual Arrays pack(std::span<const Statistics> sets, int64_t width) const = 0;
  /// Throws RunError if the numbers cannot be true.
  virtual void unpack(const Arrays& fields, int64_t width, std::span<Statistics> sets) const = 0;
  /// Beside classification, which has accuracy, the first is the task's headline, of which more is better.
  virtual Named<Figure> measures(const Statistics& statistics, const Target& target) const = 0;
  /// Adds to a summary what else the statistics on test data show.
  virtual void describe(const Statistics& statistics, RunSummary& summary) const = 0;

  /// What `medley predict` gives for a batch's scores, as float64, and the heading of each column.
  virtual Tensor predictions(const Tensor& scores, const Target& target) const = 0;
  virtual Names prediction_columns(const Names& classes) const = 0;
};

const Task& task_for(TaskKind kind);
const Task& classification_task();

/// No sum over clients of counts up to this can overflow.
inline constexpr int64_t kMostScoredSamples = int64_t{1} << 32U;

/// A number from a client's answer. Throws RunError, naming the field, unless it lies in the range.
template <class T>
T within(T value, std::type_identity_t<T> low, std::type_identity_t<T> high, std::string_view field) {
  if (value >= low && value <= high) return value;
  throw RunError("\"{}\" holds {}, where {} to {} is possible", field, value, low, high);
}

}  // namespace medley
