#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "methods/table.h"

namespace medley {

/// A config with all that follows from it. Whatever can be wrong with the input has been found once this exists.
struct Experiment {
  Setup setup;
  Method method;
  Protocol protocol;
  Corpus corpus;
  std::vector<Share> shares;
  std::vector<std::string> warnings;

  const Config& config() const { return setup.config; }
  View training_data(int client) const { return {corpus.data, shares[client].train}; }
  /// Why a client must sit out the steps that train, if it must.
  std::optional<std::string> why_untrainable(int client) const;
  /// How many clients are drawn in a round.
  int cohort_size() const;
};

/// Loads and splits the data, builds the graphs and asks the method for its protocol. Trains nothing.
Experiment prepare(Config config, const Methods& methods);

/// The same for data that is already loaded and split.
Experiment prepare(Config config, const Methods& methods, Corpus corpus, std::vector<Share> shares);

}  // namespace medley
