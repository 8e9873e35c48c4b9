// What clients are scored on.
#pragma once

#include <string>
#include <vector>

#include "core/config.h"
#include "data/scenario.h"
#include "data/schedule.h"
#include "runtime/census.h"

namespace medley {

/// A set of samples on which every predictor is scored, as a whole and perhaps by parts.
struct Exam {
  enum class Kind : uint8_t { kTest, kValidation, kCorrupted, kGlobal };

  Kind kind;
  std::string name;
  std::string parted_by;  ///< Such as "corruption". Empty if it has no parts.
  Names parts{""};
  std::vector<int64_t> part_of_class;  ///< If it is parted by class.
};

/// One client's samples in an exam, and the part that each belongs to.
struct Paper {
  View data;
  std::vector<int64_t> parts;
};

/// The exams of a run. The first gives the headline accuracy.
std::vector<Exam> exams_for(const Census& census, const Schedule& schedule, const Config& config);

/// A client's own samples are those of its stages up to `stage`.
Paper paper_for(const Exam& exam, const Split& split, const Scene& scene, int client, int stage);

}  // namespace medley
