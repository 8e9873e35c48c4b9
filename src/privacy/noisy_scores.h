// A model's scores on test rows, from one sum to which no patient adds more than a length of 1.
#pragma once

#include "medley/results.h"
#include "methods/internals.h"
#include "task/task.h"

namespace medley::privacy {

class NoisyScores {
 public:
  NoisyScores(TaskKind task, int64_t outputs) : task_(task), outputs_(outputs) {}

  /// The one field of the sum.
  Field field() const;
  /// From a Rule's scores [rows, outputs] on `data`, whose rows have these weights.
  Tensor sums(const Tensor& scores, const View& data, const Numbers& weights) const;
  /// The measures that a total gives, if it stands out from its noise, whose deviation is given. Then "samples", and as
  /// "noise" the deviation of that.
  Named<Figure> measures(const Tensor& total, double noise, const TargetScale& scale) const;

 private:
  bool is_binary() const { return task_ == TaskKind::kClassification && outputs_ == 2; }
  Tensor rows_of(const Tensor& scores, const View& data) const;

  TaskKind task_;
  int64_t outputs_;
};

}  // namespace medley::privacy
