#pragma once

#include "core/threads/profile.h"
#include "core/versioned.h"
#include "federation/plan/plan.h"

namespace medley {

/// In the run folder. docs/formats.md describes it.
inline constexpr const char* kProfileFile = "profile.json";

/// The rounds that one process has played, by the clock on the wall.
struct PlayedRounds {
  int first_round = 1;
  int rounds = 0;
  double seconds = 0;
  double checkpoint_seconds = 0;  ///< A part of `seconds`.
};

/// The contents of that file. Whatever time of the workers no activity accounts for is idle.
Json summarise_profile(const Plan& plan, const PlayedRounds& played, int workers, profile::Totals totals);

}  // namespace medley
