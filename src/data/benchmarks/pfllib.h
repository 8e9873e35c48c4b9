#pragma once

#include <filesystem>

#include "data/dataset.h"

namespace medley {

/// Whether a folder looks like one that PFLlib or HtFLlib generated, even if some of it is missing.
bool is_pfllib_folder(const std::filesystem::path& folder);

/// Reads config.json, train/K.npz and test/K.npz, keeping each client's own training and test samples in file order.
Corpus read_pfllib(const std::filesystem::path& folder);

}  // namespace medley
