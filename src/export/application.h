// An exported model, applied to new data.
#pragma once

#include "data/fitting/preprocessing.h"
#include "export/exported.h"
#include "medley/run.h"
#include "task/task.h"

namespace medley {

class Application {
 public:
  /// Reads the model, and `arrays` or else the files at `data`. `where` replaces the model's `data.where`.
  Application(const fs::path& model, const fs::path& data, const Arrays& arrays, const std::optional<Names>& where,
              Observer& observer);

  Predictions predictions() const;
  /// On the rows that have their targets and are within `data.where`. Throws InputError if there are none.
  ModelEvaluation evaluation() const;

 private:
  Tensor scores_of(const View& data) const;
  Target target() const { return {exported_.classes, exported_.positive, data_.data->target_scale}; }
  Rows rows_to_evaluate() const;
  void warn_of_new_categories() const;

  Exported exported_;
  NewData data_;
  Observer& observer_;
};

}  // namespace medley
