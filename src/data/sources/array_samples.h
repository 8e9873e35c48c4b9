#pragma once

#include <string>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// Whether a name in lower case is that of an npy or npz file.
bool is_array_name(const std::string& name);

/// Reads samples, with their labels, clients and groups, from the arrays of npz files or from npy files side by side.
RawSamples read_arrays(std::vector<Entry> files, const Reading& reading);

/// The same for arrays in memory, which are named as in an npz file.
RawSamples read_arrays(const Arrays& arrays, const Reading& reading);

}  // namespace medley
