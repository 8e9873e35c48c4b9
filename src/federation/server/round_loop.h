#pragma once

#include <string>

#include "federation/run_folder.h"
#include "federation/server/client_pool.h"
#include "federation/wire/round_record.h"

namespace medley {

/// Makes this thread's run compute as the config says: its threads and its precision.
void adopt_numerics(const Config& config);

/// Adds what needs the data itself to a finished run's folder and summary, given the server's last message for
/// evaluation.
using Finishing = std::function<void(const Message& last, RunSummary& summary)>;

/// Plays the server's part in a folder, from the last checkpoint if there is one, and returns the summary. Whatever it
/// throws, the folder can be resumed. A profile that has been started ends with the rounds, and is written to the
/// folder.
RunSummary drive(const Plan& plan, const RunFolder& folder, ClientPool& pool, Observer& observer,
                 const Finishing& finishing = {});

}  // namespace medley
