#include "cli/commands.h"

namespace medley::cli {

Commands completions_commands() { return {}; }

}  // namespace medley::cli
