#include "cli/commands.h"

namespace medley::cli {

Commands sites_commands() { return {}; }

}  // namespace medley::cli
