#pragma once

#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "medley/config.h"

namespace medley::test {

/// A config of the data, split and scenario options, after these assignments.
inline Config data_config(const Names& settings) {
  std::vector<Declaration> all;
  for (const Declarations& some : {options::of_data(), options::of_scenario(), Declarations{&options::kSubgroups}}) {
    for (const Declaration* option : some) all.push_back(*option);
  }
  Config config(all);
  for (const std::string& setting : settings) config.assign(setting);
  return config;
}

}  // namespace medley::test
