#include "model/pretrained.h"

namespace medley {

Pretrained load_pretrained(Config& /*config*/, const Networks& /*networks*/) { return {}; }

}  // namespace medley
