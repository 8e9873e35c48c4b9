#pragma once

#include <string>
#include <vector>

#include "data/records.h"

namespace medley {

/// Whether a name in lower case is that of an npy or npz file.
bool is_array_name(const std::string& name);

/// Reads samples, with their labels, clients and groups, from the arrays of npz files or from npy files side by side.
Records read_arrays(std::vector<Entry> files, const Reading& reading);

}  // namespace medley
