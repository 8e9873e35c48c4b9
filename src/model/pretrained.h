#pragma once

#include <map>
#include <string>

#include "graph/options.h"
#include "medley/method.h"

namespace medley {

/// All that a safetensors file holds. Throws InputError if it is missing or damaged.
Tensors read_tensors(const std::string& file);

/// Throws InputError if a file is missing or does not fit its network. It makes the config's paths absolute.
Pretrained load_pretrained(Config& config, const Networks& networks);

}  // namespace medley
