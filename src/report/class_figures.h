// The figures about classes, which a run's page and a comparison's share. None grows with the number of classes.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "report/charts.h"
#include "report/roster.h"

namespace medley::report {

/// Test samples by their true and their predicted class.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

/// The predictions that were made with about the same confidence.
struct Bin {
  double confidence = 0;
  double accuracy = 0;
  double samples = 0;
};

/// What each client trains on. `note` is added to the caption.
Html class_mix_card(const Roster& roster, const std::string& note = "");

Html confusion_card(const std::string& title, const Confusion& confusion, const Roster& roster);
/// The pairs of classes that are mistaken most often.
Html mistakes_card(const Confusion& confusion, const Roster& roster);

/// Its band is the 95% interval. Bins without samples are left out.
std::vector<Point> reliability_curve(const std::vector<Bin>& bins);
Html calibration_card(std::vector<Series> curves);

}  // namespace medley::report
