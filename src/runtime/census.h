#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/config.h"
#include "data/scenario.h"

namespace medley {

/// What the server knows of one client's data.
struct Enrolment {
  std::string name;
  int64_t train_samples = 0;
  int64_t validation_samples = 0;           ///< Its own, or else the common ones.
  std::map<int64_t, int64_t> class_counts;  ///< Of its training samples. Only a simulation knows them.
};

/// All that the server must know of the data, which it need never hold.
struct Census {
  SampleType type;
  Names class_names;  ///< One for each class.
  bool images = false;
  bool own_tests = true;         ///< Whether clients are scored on test data of their own.
  bool corrupted_tests = false;  ///< Whether they have corrupted copies of it.
  /// If there is a common test set: for each class, 0, 1 or 2 as it has many, some or few training samples in all.
  std::vector<int64_t> rarity;
  std::vector<Enrolment> clients;
};

Census census_of(const Corpus& corpus, const Split& split, const Scene& scene);

}  // namespace medley
