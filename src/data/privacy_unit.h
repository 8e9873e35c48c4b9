// Whom differential privacy protects. Below the level of a site, the code calls that unit a patient: one row, or all
// rows of one `split.group`.
#pragma once

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {
namespace options {

inline const Option<std::string> kPrivacyUnit{
    "privacy.unit", std::nullopt,
    "What ε protects: all of a site's data, which is the default; each record; or each group of rows that agree in "
    "`split.group`, such as a patient's visits.",
    one_of({"site", "record", "group"})};

}  // namespace options

/// "site", "record" or "group".
std::string privacy_unit(const Config& config);
inline bool protects_patients(const Config& config) { return privacy_unit(config) != "site"; }

/// The patients behind some rows.
struct Patients {
  Patients(const View& data, const Config& config);

  int64_t count = 0;
  std::vector<int64_t> of_row;  ///< From 0.
  /// Each row's share of its patient. If no row adds more than 1 to a sum, no patient adds more to the weighted sum.
  Numbers weights;
};

/// All of a site's rows, cut into sides by a hash of each row or group, so that no patient has a say in where another
/// goes. Sides that the files give are kept.
Share cut_by_content(const Corpus& corpus, const Config& config, int64_t seed);

}  // namespace medley
