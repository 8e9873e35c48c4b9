#pragma once

#include "study/description/suppression.h"

namespace medley::description {

/// A sentence for each variable and site whose values lie so far from the other sites' that it may have another unit
/// or coding.
Names outlying_sites(const Contents& contents, const std::vector<Summary>& sites);

}  // namespace medley::description
