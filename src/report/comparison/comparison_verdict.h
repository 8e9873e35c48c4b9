#pragma once

#include "report/comparison/comparison.h"
#include "report/html.h"

namespace medley::report {

/// Whether joining helped, in plain words. It calls a difference clear only if its interval leaves out zero.
Verdict comparison_verdict(const Comparison& comparison);

}  // namespace medley::report
