#pragma once

#include <map>
#include <string>

#include "graph/options.h"
#include "model/tensor.h"

namespace medley {

/// What networks take from files.
struct Pretrained {
  /// By a network's name, the tensors that replace its random ones.
  std::map<std::string, Tensors> weights;
  /// Every file that a network or its weights were read from. The run records their hashes.
  Names files;
};

/// All that a safetensors file holds. Throws InputError if it is missing or damaged.
Tensors read_tensors(const std::string& file);

/// Throws InputError if a file is missing or does not fit its network. It makes the config's paths absolute.
Pretrained load_pretrained(Config& config, const Networks& networks);

}  // namespace medley
