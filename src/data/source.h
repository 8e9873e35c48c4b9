#pragma once

#include "core/config.h"
#include "data/dataset.h"

namespace medley {

/// Reads the data that `data.path` and `data.public` name, and makes those keys absolute unless they are known names.
Corpus load_configured_data(Config& config);

}  // namespace medley
