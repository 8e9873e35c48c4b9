// Commented configs for `medley init`.
#pragma once

#include <string>

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

struct FirstConfig {
  Names findings;  ///< For people, a line each. The warnings are not among them.
  std::string config;
};

/// For a corpus that was read for a first look. `path` and `dictionary` are what the config calls the data and its
/// dictionary, if any. What is `given` goes into it too.
FirstConfig first_config_for(const Corpus& corpus, const std::string& path, const std::string& dictionary,
                             const Config& given);

/// For no data in particular.
std::string blank_config();

}  // namespace medley
