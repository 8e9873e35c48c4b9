// The figures about classes, which a run's page and a comparison's share. None grows with the number of classes.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "records/run_info.h"
#include "report/charts.h"

namespace medley::report {

/// Test samples by their true and their predicted class.
using Confusion = std::map<std::pair<int64_t, int64_t>, int64_t>;

/// What each client trains on. `note` is added to the caption.
Html class_mix_card(const RunInfo& info, const std::string& note = "");

Html confusion_card(const std::string& title, const Confusion& confusion, const RunInfo& info);
/// The pairs of classes that are mistaken most often.
Html mistakes_card(const Confusion& confusion, const RunInfo& info);

/// Its band is the 95% interval. Bins without samples are left out.
std::vector<Point> reliability_curve(const std::vector<ReliabilityBin>& bins);
Html calibration_card(std::vector<Series> curves);

}  // namespace medley::report
