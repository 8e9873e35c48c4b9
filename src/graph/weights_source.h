// Where each architecture's weights are, and which images they were trained on.
#pragma once

#include "graph/network_file.h"

namespace medley {

struct WeightsSource {
  std::optional<fs::path> weights;       ///< Of the whole extractor.
  std::optional<fs::path> initial;       ///< Of any tensors, where `weights` has none.
  std::optional<ExpectedImages> images;  ///< Under model.pretrained_inputs.

  /// Of all that decides the values of frozen tensors, but for the config's seed and scaling.
  std::string hash() const;
};

/// By architecture. It downloads what is on the hub, and makes the config's paths absolute.
std::map<std::string, WeightsSource> configured_sources(Config& config, const std::vector<Blueprint>& blueprints);

}  // namespace medley
