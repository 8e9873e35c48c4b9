#pragma once

#include "federation/server/round_loop.h"
#include "sites/proposal.h"

namespace medley::sites {

/// A study's settings as they go to the parties.
struct KitConfig {
  Config config;  ///< It has only the keys that were given or settled, since other defaults depend on a site's data.
  std::string dictionary;  ///< The text of the file that it names, if any.
  int sites = 0;
  bool masked_by_default = false;

  /// If the data is here, the config is tried on it, and says how it was read, so that all sites read theirs alike.
  /// Otherwise its dictionary says that. Throws InputError if real sites could not run it.
  static KitConfig of(Config config, StudyKind kind, const Methods& methods, Observer& observer);
};

}  // namespace medley::sites
