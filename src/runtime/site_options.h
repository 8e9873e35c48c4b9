#pragma once

#include "core/options.h"

namespace medley::options {

inline Declarations of_sites() { return {}; }

}  // namespace medley::options
