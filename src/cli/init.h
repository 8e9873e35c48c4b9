#pragma once

#include <string>

#include "methods/table.h"

namespace medley::cli {

/// Writes a config to `file`, for `data` or, if that is empty, to start from. Prints what it found.
void init(const std::string& data, const std::string& file, const Methods& methods);

}  // namespace medley::cli
