#pragma once

#include <string>

#include "runtime/members.h"
#include "runtime/record.h"
#include "runtime/run_folder.h"

namespace medley {

/// Told what a run is doing, from one thread at a time.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void note(const std::string& /*text*/) {}
  virtual void warning(const std::string& /*text*/) {}
  /// `done` of `rounds` rounds are behind us. Within a round it is an estimate.
  virtual void progress(double /*done*/, int /*rounds*/) {}
  virtual void round_ended(const RoundRecord& /*record*/, int /*rounds*/) {}
};

/// Makes this process compute as the config says: its threads and its precision.
void adopt_numerics(const Config& config);

/// Plays the server's part in a folder, from the last checkpoint if there is one, and returns the summary. Whatever it
/// throws, the folder can be resumed. A profile that has been started ends with the rounds, and is written to the
/// folder.
Json drive(const Plan& plan, const RunFolder& folder, Members& members, Observer& observer);

}  // namespace medley
