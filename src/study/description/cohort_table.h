// The cohort table, which journals call Table 1.
#pragma once

#include "study/description/suppression.h"

namespace medley::description {

struct CohortTable {
  Contents contents;
  std::vector<Summary> sites;
  Names caveats;  ///< Such as that a site is missing.

  /// With a column for each client that the data names. The corpus must have been read with a drafted dictionary.
  static CohortTable of(const Corpus& corpus, int64_t least);

  /// The table and its warnings, for a terminal.
  std::string text() const;
  /// Writes table1.csv and report.html.
  void write(const fs::path& folder, const std::string& subject) const;
};

inline constexpr const char* kCohortTableFile = "table1.csv";

}  // namespace medley::description
