#pragma once

#include "federation/run_folder.h"

namespace medley {

enum class Keeping : uint8_t {
  kLast,     ///< The newest whole checkpoint, and the best round's if the config asks for that.
  kNothing,  ///< Only for a simulation that has finished, and that could be run again from round 1.
};

/// Returns the bytes that it freed. Throws InputError, having removed nothing, if no checkpoint is whole.
int64_t remove_spare_checkpoints(const RunFolder& folder, Keeping keeping);

}  // namespace medley
