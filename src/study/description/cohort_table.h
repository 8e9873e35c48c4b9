// The cohort table, which journals call Table 1.
#pragma once

#include "study/description/suppression.h"

namespace medley::description {

struct CohortTable {
  /// Of a table whose sums have noise.
  struct Noise {
    Numbers sums;  ///< Over all sites.
    double deviation = 0;
    Summary overall;
    std::string note;
  };

  Contents contents;
  std::vector<Summary> sites;
  Names caveats;  ///< Such as that a site is missing.
  std::optional<Noise> noise;

  /// With a column for each client that the data names. The corpus must have been read with a drafted dictionary.
  static CohortTable of(const Corpus& corpus, const Config& config);

  Summary overall() const { return noise ? noise->overall : Summary::over(sites); }

  /// The table and its warnings, for a terminal.
  std::string text() const;
  /// Writes table1.csv and report.html.
  void write(const fs::path& folder, const std::string& subject) const;
};

inline constexpr const char* kCohortTableFile = "table1.csv";

}  // namespace medley::description
