#pragma once

#include "sites/agreement.h"
#include "sites/console.h"
#include "transport/hub.h"

namespace medley::sites {

struct Registered {
  Agreement agreement;
  std::vector<int> late;  ///< The sites that had no part in it.
};

/// Waits for the sites, for as long as a quorum takes, and settles what they have in common. A site that does not fit
/// those that came before it is sent away with the reason, and may come again.
Registered register_sites(Hub& hub, const Config& config, int sites, Console& console);

}  // namespace medley::sites
