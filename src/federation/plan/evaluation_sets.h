// What clients are scored on.
#pragma once

#include <string>
#include <vector>

#include "data/scenario/scenario.h"
#include "data/scenario/schedule.h"
#include "federation/plan/data_summary.h"
#include "medley/config.h"

namespace medley {

/// A set of samples on which every predictor is scored, as a whole and perhaps by parts.
struct EvaluationSet {
  enum class Kind : uint8_t { kTest, kValidation, kCorrupted, kGlobal };

  Kind kind;
  std::string name;
  std::string parted_by;  ///< Such as "corruption". Empty if it has no parts.
  Names parts{""};
  std::vector<int64_t> part_of_class;  ///< If it is parted by class.
};

/// One client's samples in an evaluation set, and the part that each belongs to.
struct EvaluationRows {
  View data;
  std::vector<int64_t> parts;
};

/// The evaluation sets of a run. The first gives the headline accuracy.
std::vector<EvaluationSet> evaluation_sets_for(const DataSummary& data_summary, const Schedule& schedule,
                                               const Config& config);

/// A client's own samples are those of its stages up to `stage`.
EvaluationRows evaluation_rows(const EvaluationSet& evaluation_set, const Split& split, const ScenarioData& scene,
                               int client, int stage);

}  // namespace medley
