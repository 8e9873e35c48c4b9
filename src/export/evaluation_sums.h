#pragma once

#include "export/application.h"
#include "privacy/allocation.h"
#include "privacy/noisy_scores.h"
#include "task/performance/analysis.h"

namespace medley {

/// An exported model's evaluation over several sites, from two sums of a fixed size. The total of the first gives the
/// settings of the second.
class EvaluationSums {
 public:
  explicit EvaluationSums(const Exported& model);

  Schema first_schema() const;
  Arrays first(const ScoredRows& rows) const;
  /// Whether there is a second sum. Several classes of which none is the positive one have none.
  bool has_curves() const { return analysis_ != nullptr; }
  Numbers settings(const Arrays& first_total) const;
  int64_t settings_size() const { return analysis_->sizes().settings; }
  Schema second_schema() const;
  Arrays second(const ScoredRows& rows, Sum settings) const;

  /// `second_total` may be empty.
  ModelEvaluation evaluation(const Arrays& first_total, const Arrays& second_total, Sum settings) const;
  void add_site(const std::string& name, const Arrays& second, Sum settings, Performance& performance) const;

 private:
  int64_t confused_classes() const;

  TaskKind task_;
  Target target_;
  Names subgroups_;
  std::string predictor_;
  std::unique_ptr<Analysis> analysis_;
};

/// The same from one sum with noise, which takes the whole of a study's privacy budget.
class NoisyEvaluation {
 public:
  /// The noise is shared out among `sharers`. Throws InputError if the model's task has no such sum.
  NoisyEvaluation(const Exported& model, const Config& config, int64_t sharers = 1);

  Schema schema() const { return privacy::in_steps({scores_.field()}); }
  /// A site's part.
  Arrays of(const ScoredRows& rows) const;
  /// A total of parts, in its own unit.
  Tensor values(const Arrays& total) const;
  double deviation(int64_t sites) const { return noise_.deviation(sites); }
  Named<Figure> measures(const Tensor& values, double noise) const { return scores_.measures(values, noise, scale_); }

 private:
  privacy::NoisyScores scores_;
  privacy::GaussianNoise noise_;
  TargetScale scale_;
};

}  // namespace medley
