// Figures beside accuracy, from tallies that can be added up over clients.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "task/task.h"

namespace medley {

/// How one predictor did on some samples.
struct Tally {
  static constexpr int64_t kBins = 15;

  /// Predictions whose confidence lies in one fifteenth of the range.
  struct Bin {
    double samples = 0;
    double confidence = 0;  ///< Their sum.
    double correct = 0;
  };

  /// By true and predicted class. A sample that could not be scored is predicted as −1.
  std::map<std::pair<int64_t, int64_t>, int64_t> confusion;
  std::array<Bin, kBins> bins{};
  /// Each client's AUC times its samples, and the samples of the clients that have one.
  double auc_sum = 0;
  double auc_samples = 0;

  static Tally from(const Statistics& statistics);
  Statistics statistics() const;
  void add_confidence(double confidence, bool correct);
};

/// Each is missing if there is nothing to compute it from.
struct Measures {
  std::optional<double> balanced_accuracy;  ///< The mean recall of the classes that have samples.
  std::optional<double> macro_f1;           ///< Over the classes that have samples or were predicted.
  std::optional<double> auc;
  /// Of the positive class. Without one, each class that has samples is positive in turn, and these are means.
  std::optional<double> sensitivity;
  std::optional<double> specificity;
  std::optional<double> calibration_error;  ///< The mean gap between confidence and accuracy, over the bins.

  static Measures of(const Tally& tally, std::optional<int64_t> positive);
};

}  // namespace medley
