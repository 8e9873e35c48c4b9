#pragma once

#include <string>
#include <vector>

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// Whether the config gives any client more than one stage.
bool has_stages(const Config& config);

/// Deals a corpus to clients as the config says, and records in the config the defaults that depend on the data.
/// `batch` is the training batch size. Anything that the user should know is added to `warnings`. A real site gives
/// its number as `first_client`, so that it holds out the rows that a simulation would.
Split partition(const Corpus& corpus, Config& config, int64_t seed, int64_t batch, std::vector<std::string>& warnings,
                int first_client = 0);

/// A split as it is stored: "K/train", "K/validation" and "K/test" for each client K, the common sets, and "stages".
Arrays split_to_arrays(const Split& split);
/// The reverse, for a data set of `rows` samples. Throws InputError, naming `source`, if they do not fit.
Split split_from_arrays(const Arrays& arrays, int64_t rows, const std::string& source);

}  // namespace medley
