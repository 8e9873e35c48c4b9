#pragma once

#include <string>
#include <vector>

#include "core/config.h"
#include "data/dataset.h"

namespace medley {

/// Reads the data that `data.path` names, and makes that key absolute unless it is a known name.
Corpus load_configured_data(Config& config);

/// Deals a corpus to clients as the config says, and records in the config the defaults that depend on the data.
/// `batch` is the training batch size. Anything that the user should know is added to `warnings`.
std::vector<Share> partition(const Corpus& corpus, Config& config, int64_t seed, int64_t batch,
                             std::vector<std::string>& warnings);

/// A partition as it is stored: "K/train", "K/validation" and "K/test" for each client K.
Arrays shares_to_arrays(const std::vector<Share>& shares);
/// The reverse, for a data set of `rows` samples. Throws InputError, naming `source`, if they do not fit.
std::vector<Share> shares_from_arrays(const Arrays& arrays, int64_t rows, const std::string& source);

}  // namespace medley
