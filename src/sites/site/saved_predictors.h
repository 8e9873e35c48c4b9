#pragma once

#include "export/exported.h"
#include "federation/plan/experiment.h"
#include "medley/run.h"
#include "records/manifest.h"
#include "sites/agreement.h"

namespace medley::sites {

/// What a site keeps beside its states, so that it can export at any of its checkpoints without the server or its data,
/// even while it runs.
class SavedPredictors {
 public:
  explicit SavedPredictors(const fs::path& site_folder)
      : site_folder_(site_folder), folder_(site_folder / "predictors") {}

  /// Whether a folder is a site's.
  static bool are_in(const fs::path& folder);

  void begin(const Experiment& experiment, const Agreement& agreement, int site) const;
  /// `model` is what the server sent for evaluation.
  void save(int round, const SavedState& state, const Arrays& model) const;
  /// That of the round just saved, of the one before it, and of these.
  void keep_only(int round, const std::vector<int>& rounds) const;

  /// Throws InputError if there is no such checkpoint or predictor.
  Exported exported(const ExportRequest& request, const Methods& methods) const;

 private:
  std::map<int, fs::path> files() const;

  fs::path site_folder_;
  fs::path folder_;
};

}  // namespace medley::sites
