#pragma once

#include <string>

#include "core/versioned.h"

namespace medley::report {

/// The contents of profile.json for a terminal: a table of the phases, and one of each network's costliest layers.
std::string profile_tables(const Json& profile);

}  // namespace medley::report
