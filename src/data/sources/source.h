#pragma once

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

enum class DataUse : uint8_t {
  kSimulation,
  kDrafting,  ///< The same, with a dictionary drafted from it.
  kAtSite,    ///< A real site's own.
};

/// Reads the data that `data.path` and `data.public` name, and makes those keys absolute unless they are known names.
/// What the readers work out, such as the classes and the columns' parts, is recorded in the config. `arrays` are the
/// data if `data.path` is kInMemory.
Corpus load_configured_data(Config& config, const Arrays& arrays = {}, DataUse use = DataUse::kSimulation);

/// For a server, which has no other data: a corpus with `public_data` alone, fitted as the clients' samples were.
/// `type` is theirs, `total` the sum of their surveys, and the config has been resolved by load_configured_data.
Corpus load_public_data(Config& config, const SampleType& type, const Arrays& total);

}  // namespace medley
