#include "cli/commands.h"

namespace medley::cli {

Commands export_commands() { return {}; }

}  // namespace medley::cli
