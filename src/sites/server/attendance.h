// Who took part in each round of a real federation, and how a simulation repeats that.
#pragma once

#include <map>

#include "federation/plan/experiment.h"
#include "federation/server/round_loop.h"

namespace medley::sites {

/// The sites that did not see a round to its end, each with the number of its requests that it answered. Those answers
/// counted, and the site then went back to its state before the round.
using Absences = std::map<int, int>;

/// Adds a round to the record in a server's run folder, durably.
void record_attendance(const fs::path& run, int round, const Absences& absences, int sites);

/// By round, leaving out those that had all sites. A round that was played twice counts as it was played last.
std::map<int, Absences> read_attendance(const fs::path& run);

/// Runs an experiment as a simulation in which clients are absent as recorded, and returns the summary.
RunSummary replay(const Experiment& experiment, const std::map<int, Absences>& attendance, const RunFolder& folder,
                  Observer& observer);

}  // namespace medley::sites
