#include "medley/run.h"

namespace medley {

std::string_view version() { return MEDLEY_VERSION; }

}  // namespace medley
