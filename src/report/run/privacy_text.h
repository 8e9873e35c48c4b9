#pragma once

#include <string>

#include "medley/results.h"

namespace medley::report {

/// The scores of PrivacySpent, in a sentence without its full stop.
std::string describe_noisy_scores(const std::string& predictor, const Named<Figure>& scores);

}  // namespace medley::report
