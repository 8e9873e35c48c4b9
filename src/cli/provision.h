#pragma once

#include "cli/command.h"

namespace medley::cli {

/// The first of sites_commands().
Commands provision_commands();

}  // namespace medley::cli
