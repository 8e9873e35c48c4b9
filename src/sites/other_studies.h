// What the two sides of a study that only describes, or only evaluates, must agree on.
#pragma once

#include "study/description/variables.h"

namespace medley::sites {

inline constexpr const char* kDescribe = "site/describe";
inline constexpr const char* kScore = "site/score";
inline constexpr const char* kCurveSums = "site/curves";
/// What the last of those sends down.
inline constexpr const char* kCurveSettings = "settings";

/// From the config alone. Throws InputError if that leaves the classes open.
description::Contents contents_for(const Config& config);

}  // namespace medley::sites
