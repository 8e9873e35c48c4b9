#pragma once

namespace medley {

/// Makes SIGINT and SIGTERM ask for an orderly stop. A second signal ends the process at once.
void stop_on_signals();

/// Whether a stop has been asked for.
bool stop_requested();

/// Throws Interrupted if a stop has been asked for. Long loops call this often.
void check_stop();

}  // namespace medley
