// Commented configs for `medley init`.
#pragma once

#include <string>

#include "core/options.h"
#include "data/dataset.h"

namespace medley {

struct Starter {
  Names findings;  ///< For people, a line each. The warnings are not among them.
  std::string config;
};

/// For a corpus that was read for a first look. `path` is what the config calls the data.
Starter starter_for(const Corpus& corpus, const std::string& path);

/// For no data in particular.
std::string blank_config();

}  // namespace medley
