// What a run's folder says, without its data or its checkpoints. All that later releases added may be absent.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "records/history.h"
#include "records/run_info.h"
#include "report/class_figures.h"

namespace medley::report {

struct RunFiles {
  fs::path folder;
  std::string config;                           ///< The text of config.toml.
  std::map<std::string, std::string> settings;  ///< Its values, by their full keys.
  RunInfo info;
  History history;
  RunSummary summary;  ///< Empty until the run has ended.

  bool finished() const { return summary.rounds > 0; }
  /// The task is known once a round has been evaluated.
  bool classifies() const;
  /// Empty if the config lacks the key.
  std::string setting(const std::string& key) const;
  /// The name of the data's file or folder.
  std::string data_name() const;
  /// Why the scores may be too good, in sentences.
  std::vector<std::string> leaks() const;
  Confusion confusion() const;
};

/// Needs no lock, so the run may be going. Throws InputError if a file is damaged.
RunFiles read_run(const fs::path& folder);

}  // namespace medley::report
