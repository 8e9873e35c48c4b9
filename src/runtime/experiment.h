#pragma once

#include <optional>
#include <string>
#include <vector>

#include "methods/table.h"
#include "runtime/exams.h"

namespace medley {

/// The runtime's own step before round 1, which it adds to a protocol if the config asks for it.
inline constexpr const char* kPretrain = "pretrain";

/// A config with all that follows from it. Whatever can be wrong with the input has been found once this exists.
struct Experiment {
  Setup setup;
  Method method;
  Protocol protocol;
  Corpus corpus;
  Split split;
  Scene scene;
  Schedule schedule;
  std::vector<Exam> exams;
  std::vector<std::string> warnings;

  const Config& config() const { return setup.config; }
  /// A client's training samples of the stages first … last.
  View training_data(int client, int first, int last) const {
    return {scene.data, split.in_stages(split.shares[client].train, first, last)};
  }
  /// Those of all its stages.
  View training_data(int client) const { return {scene.data, split.shares[client].train}; }
  /// What a method may rank a client on in a stage.
  View held_out(int client, int stage) const;
  Paper paper(const Exam& exam, int client, int stage) const { return paper_for(exam, split, scene, client, stage); }
  /// Why a client must sit out the steps that train in a stage, if it must.
  std::optional<std::string> why_untrainable(int client, int stage) const;
  /// How many clients are drawn in a round.
  int cohort_size() const;
};

/// Loads and splits the data, builds the graphs and asks the method for its protocol. Trains nothing.
Experiment prepare(Config config, const Methods& methods);

/// The same for data that is already loaded and split.
Experiment prepare(Config config, const Methods& methods, Corpus corpus, Split split, const Past& past = {});

}  // namespace medley
