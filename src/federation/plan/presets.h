#pragma once

#include <string>
#include <vector>

namespace medley {

/// Named settings that a config takes as its defaults, with `preset = "NAME"`.
struct Preset {
  std::string name;
  std::string summary;
  std::string toml;
};

const std::vector<Preset>& presets();

}  // namespace medley
