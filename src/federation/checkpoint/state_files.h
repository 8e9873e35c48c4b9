// A party's state as a file. It never changes once written, and is named for its contents and for the first round
// whose checkpoint may hold it, so no name is ever given twice.
#pragma once

#include <filesystem>
#include <string>

#include "medley/array.h"
#include "records/manifest.h"

namespace medley {

/// Writes `state` into `folder`, unless it equals `previous`. The file is not yet durable.
SavedState write_state(const std::filesystem::path& folder, const std::string& party, int round, const Arrays& state,
                       const SavedState& previous);

Arrays read_state(const std::filesystem::path& folder, const SavedState& state);

/// Whether write_state() could have made a file of this name.
bool is_state_file(const std::filesystem::path& path);

}  // namespace medley
