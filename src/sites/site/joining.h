#pragma once

#include "sites/proposal.h"
#include "transport/pipe.h"

namespace medley::sites {

/// What `medley join` was told.
struct Joining {
  Kit kit;  ///< As a party of the study.
  Config config;
  bool rehearsal = true;
  Route route;
  fs::path out;
  StudyKind kind = StudyKind::kTraining;
  fs::path model;  ///< The one to evaluate.
  bool keep_sent = false;
};

}  // namespace medley::sites
