// The server of a study that only describes, or only evaluates. It keeps no state, and is simply run again.
#pragma once

#include "sites/server/server.h"

namespace medley::sites {

/// Each writes its results into the server's folder, and returns them as text for a terminal.
std::string serve_description(const Serving& serving, Console& console);
std::string serve_evaluation(const Serving& serving, const fs::path& model, Console& console);

}  // namespace medley::sites
