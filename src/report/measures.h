#pragma once

#include <array>
#include <string>

#include "medley/results.h"

namespace medley::report {

/// A score from 0 to 1 that summaries, their clients and evaluated rounds hold.
struct Measure {
  const char* name;  ///< As `--measure` takes it.
  const char* words;
  SetScores Scores::* set = &Scores::test;
  bool lower_is_better = false;
  bool has_class = false;  ///< Whether it means something else for each positive class.

  Figure in(const SetScores& scores) const {
    return std::string_view(name) == "accuracy" || set != &Scores::test ? scores.accuracy
                                                                        : value_of(scores.measures, name);
  }
  Figure in(const Scores& scores) const { return in(scores.*set); }
  /// "sensitivity for cancer". Without a positive class, "mean sensitivity".
  std::string words_for(const std::string& positive) const {
    if (!has_class) return words;
    return positive.empty() ? std::string("mean ") + words : words + (" for " + positive);
  }
  /// A difference in this measure, with the sign that makes a gain positive.
  double gain(double difference) const { return lower_is_better ? -difference : difference; }
};

inline constexpr Measure kAccuracy{"accuracy", "accuracy"};

/// What is measured on test data beside accuracy.
inline constexpr std::array kFurtherMeasures{
    Measure{"balanced_accuracy", "balanced accuracy"},
    Measure{"macro_f1", "macro F1"},
    Measure{"auc", "AUC"},
    Measure{.name = "sensitivity", .words = "sensitivity", .has_class = true},
    Measure{.name = "specificity", .words = "specificity", .has_class = true},
    Measure{.name = "calibration_error", .words = "calibration error", .lower_is_better = true}};

/// Those of the other tasks that run up to 1, so that a comparison can rank by them.
inline constexpr std::array kOtherTasksMeasures{Measure{"r2", "R²"}, Measure{"micro_f1", "micro F1"},
                                                Measure{"c_index", "C-index"},
                                                Measure{"pooled_c_index", "pooled C-index"}};

/// Accuracy on the other data that a run may be scored on.
inline constexpr std::array kOtherSets{Measure{"corrupted_accuracy", "corrupted", &Scores::corrupted},
                                       Measure{"global_accuracy", "global", &Scores::global},
                                       Measure{"validation_accuracy", "validation", &Scores::validation}};

/// "C-index" for "c_index".
std::string words_for_measure(const std::string& name);
/// "0.731 (0.702 to 0.760)".
std::string in_words(const Interval& interval);

}  // namespace medley::report
