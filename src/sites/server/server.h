#pragma once

#include "sites/console.h"

namespace medley::sites {

/// What `medley serve` was told.
struct Serving {
  Kit kit;
  Config config;
  Address listen;
  fs::path out;
};

/// Runs a federation to its end, from the last finished round if `out` has one, and returns the summary. Whatever it
/// throws, it can be run again.
RunSummary serve(const Serving& serving, const Methods& methods, Console& console);

/// The keys that were given to a server, as it keeps them in its run folder.
fs::path served_config(const fs::path& run);

}  // namespace medley::sites
