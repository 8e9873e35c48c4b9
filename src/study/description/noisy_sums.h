// A cohort table from one sum with noise, which takes the whole of a study's privacy budget.
#pragma once

#include "privacy/allocation.h"
#include "study/description/cohort_table.h"

namespace medley::description {

/// Throws InputError if the ranges and the categories would have to come from the rows.
void require_dictionary(const Config& config);

class NoisySums {
 public:
  /// The noise is shared out among `sharers`. Rows that a filter removed are not counted.
  NoisySums(const Contents& contents, const Config& config, int64_t sharers = 1);

  Schema schema() const;
  /// A site's part, from some of a corpus' raw rows.
  Arrays of(const Corpus& corpus, const Rows& rows, privacy::Entropy entropy) const;
  /// Adds the total of so many sites' parts to a table, as a column of its own and to the overall one.
  void add_to(CohortTable& table, const std::string& name, const Arrays& total, int64_t sites) const;

 private:
  Contents contents_;
  const Config& config_;
  int64_t size_;
  double length_;  // the most of a row's part, by which it is divided
  privacy::GaussianNoise noise_;
};

}  // namespace medley::description
