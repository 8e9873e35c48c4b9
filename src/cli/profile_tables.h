#pragma once

#include <string>

#include "core/versioned.h"

namespace medley::cli {

/// The contents of profile.json for a terminal: a table of the phases, and one of each network's costliest layers.
std::string describe_profile(const Json& profile);

}  // namespace medley::cli
