#pragma once

#include "sites/server/participants.h"

namespace medley::sites {

struct Registered {
  Agreement agreement;
  Names warnings;  ///< Of the sites that had no part in it.
};

/// Waits for the sites, for as long as a quorum takes, and settles what they have in common. A site that does not fit
/// most of the others is turned away with the reason, and may come again.
Registered register_sites(Hub& hub, const Kit& kit, const Config& config, Console& console);

}  // namespace medley::sites
