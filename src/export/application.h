// An exported model, applied to new data.
#pragma once

#include "data/fitting/preprocessing.h"
#include "export/exported.h"
#include "medley/run.h"
#include "task/task.h"

namespace medley {

/// What a model made of the rows that have their targets and are within `data.where`.
struct ScoredRows {
  View data;
  Tensor scores;
  Statistics statistics;
  int64_t right = 0;  ///< Of classes.
};

/// What an exported model predicts.
Target target_of(const Exported& exported);

class Application {
 public:
  Application(const fs::path& model, const DataToScore& data, Observer& observer);

  const Exported& model() const { return exported_; }
  Predictions predictions() const;
  /// Throws InputError if there is no row to score.
  ScoredRows scored() const;
  ModelEvaluation evaluation(const ScoredRows& rows) const;

 private:
  Tensor scores_of(const View& data) const;
  Rows rows_to_evaluate() const;
  void warn_of_new_categories() const;

  Exported exported_;
  NewData data_;
  Observer& observer_;
};

}  // namespace medley
