#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/scenario/scenario.h"
#include "medley/config.h"

namespace medley {

/// What the server knows of one client's data.
struct ClientSummary {
  std::string name;
  int64_t train_samples = 0;
  int64_t validation_samples = 0;           ///< Its own, or else the common ones.
  std::map<int64_t, int64_t> class_counts;  ///< Of its training samples. Only a simulation knows them.
};

/// All that the server must know of the data, which it need never hold.
struct DataSummary {
  SampleType type;
  TaskKind task = TaskKind::kClassification;
  Names class_names;  ///< One for each class, or for each output of another task.
  TargetScale target_scale;
  bool images = false;
  bool own_tests = true;         ///< Whether clients are scored on test data of their own.
  bool corrupted_tests = false;  ///< Whether they have corrupted copies of it.
  /// If there is a common test set: for each class, 0, 1 or 2 as it has many, some or few training samples in all.
  std::vector<int64_t> rarity;
  std::vector<ClientSummary> clients;
  /// If some real sites keep their numbers of samples to themselves: those of all sites together.
  std::optional<ClientSummary> pooled;
};

DataSummary summarise_data(const Corpus& corpus, const Split& split, const ScenarioData& scene);

}  // namespace medley
