// What a run's folder says, without its data or its checkpoints. All that later releases added may be absent.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/class_figures.h"
#include "report/history.h"
#include "report/roster.h"

namespace medley::report {

struct RunFiles {
  fs::path folder;
  std::string config;                           ///< The text of config.toml.
  std::map<std::string, std::string> settings;  ///< Its values, by their full keys.
  Json origin;                                  ///< run.json, without what `roster` holds.
  Roster roster;
  History history;
  Json summary;  ///< Null until the run has ended.

  bool finished() const { return !summary.is_null(); }
  /// Empty if the config lacks the key.
  std::string setting(const std::string& key) const;
  /// The name of the data's file or folder.
  std::string data_name() const;
  /// Why the scores may be too good, in sentences.
  std::vector<std::string> leaks() const;
  Confusion confusion() const;
  std::vector<Bin> reliability() const;
};

bool holds_run(const fs::path& folder);

/// Needs no lock, so the run may be going. Throws InputError if a file is damaged.
RunFiles read_run(const fs::path& folder);

}  // namespace medley::report
