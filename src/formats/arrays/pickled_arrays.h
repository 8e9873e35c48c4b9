#pragma once

#include <map>
#include <string>
#include <string_view>

#include "medley/array.h"

namespace medley {

/// Ends the name of an array that was stored as lists of token ids.
inline constexpr const char* kTokensSuffix = "/tokens";

/// Reads an NPY file that holds a pickled dict of numeric arrays, which is what `numpy.savez(file, data=dict)` stores.
/// Whole numbers come back as int64 and others as float32, in row-major order. Throws InputError, for the caller to
/// name the file in.
Arrays read_pickled_arrays(std::string_view npy);

}  // namespace medley
