// Data of uneven quality: corrupted images and wrong labels. Both are drawn once, from the seed and each sample's row.
#pragma once

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// The data as the parties hold it.
struct ScenarioData {
  /// The corpus, row for row, with the scenario's damage done to training and validation rows.
  std::shared_ptr<const Dataset> data;
  /// In the clients' shape. It is empty if there is none.
  View public_data;

  /// A corrupted copy of every test sample, if the scenario has corruption.
  std::shared_ptr<const Dataset> corrupted_test;
  Rows corrupted_rows;                    ///< The row that each is a copy of, in order.
  std::vector<int64_t> corruption_kinds;  ///< What each was given, as a place in scenario.corruptions.
};

/// Applies the config's scenario to split data, and records in the config the defaults that it settles.
ScenarioData apply_scenario(const Corpus& corpus, const Split& split, Config& config, int64_t seed);

/// Refuses `option` unless `data` is images, saying why not and then `remedy`.
void require_images(const Dataset& data, const Config& config, const Declaration& option, std::string_view remedy);

}  // namespace medley
