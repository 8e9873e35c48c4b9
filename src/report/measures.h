#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "core/versioned.h"

namespace medley::report {

/// The number under a path of keys such as "measures/auc". Nothing if it is absent or null.
std::optional<double> number_at(const Json& json, std::string_view path);

/// A score from 0 to 1 that summaries, their clients and evaluated rounds hold.
struct Measure {
  const char* name;  ///< As `--measure` takes it.
  const char* path;
  const char* words;
  bool lower_is_better = false;
  bool has_class = false;  ///< Whether it means something else for each positive class.

  std::optional<double> in(const Json& json) const { return number_at(json, path); }
  /// "sensitivity for cancer". Without a positive class, "mean sensitivity".
  std::string words_for(const std::string& positive) const;
  /// A difference in this measure, with the sign that makes a gain positive.
  double gain(double difference) const { return lower_is_better ? -difference : difference; }
};

inline constexpr Measure kAccuracy{"accuracy", "accuracy", "accuracy"};

/// What is measured on test data beside accuracy.
inline constexpr std::array kFurtherMeasures{
    Measure{"balanced_accuracy", "measures/balanced_accuracy", "balanced accuracy"},
    Measure{"macro_f1", "measures/macro_f1", "macro F1"},
    Measure{"auc", "measures/auc", "AUC"},
    Measure{"sensitivity", "measures/sensitivity", "sensitivity", false, true},
    Measure{"specificity", "measures/specificity", "specificity", false, true},
    Measure{"calibration_error", "measures/calibration_error", "calibration error", true}};

/// Accuracy on the other data that a run may be scored on.
inline constexpr std::array kOtherExams{Measure{"corrupted_accuracy", "corrupted_accuracy", "corrupted"},
                                        Measure{"global_accuracy", "global_accuracy", "global"},
                                        Measure{"validation_accuracy", "validation_accuracy", "validation"}};

}  // namespace medley::report
