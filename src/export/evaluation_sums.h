#pragma once

#include "export/application.h"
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

}  // namespace medley
