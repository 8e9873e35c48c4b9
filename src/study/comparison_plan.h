// From what `medley compare` was asked to the configs of its runs. Nothing here reads data or writes a file.
#pragma once

#include <string>
#include <vector>

#include "federation/plan/options.h"
#include "records/comparison_listing.h"

namespace medley {

struct ComparisonRequest {
  fs::path config;
  Names assignments;
  Names methods;  ///< Each is one name, or several with commas.
  Names varied;   ///< Each is KEY=V1,V2.
  Names tuned;    ///< Likewise, for keys whose value each method chooses.
  int seeds = 1;
  bool best_round = false;
  std::string baseline = report::kBaseline;
  Arrays arrays;  ///< The data, if it is in memory.
};

/// A method with one value for each key that is tuned, or varied in its own table. Its config has the first seed.
struct Candidate {
  std::string method;
  report::Varied own;
  Config config;
};

/// The candidates that share one value for each of the other varied keys, and so share their splits.
struct Variant {
  report::Varied shared;
  std::vector<Candidate> candidates;  ///< Local is among them.
  Names split_defaults;               ///< The keys of the split that a method has set, and not the user.
};

/// Throws InputError if a method, a key or a value is unknown, or if there would be too many runs.
std::vector<Variant> plan_comparison(const ComparisonRequest& request, const Methods& methods);

/// A candidate's run on the seed that is `offset` past its first. The folder's name is safe on any file system.
report::ListedRun listed_run(const Variant& variant, const Candidate& candidate, int offset);

/// One of `count` disjoint parts of the runs.
struct Shard {
  int64_t index = 1;
  int64_t count = 1;

  /// Reads I/N. Job arrays count from 0 or from 1, so 0/N is N/N.
  static Shard parse(const std::string& text);
  /// Whether it has the run at this place, from 0.
  bool has(int64_t place) const { return (place + 1) % count == index % count; }
};

}  // namespace medley
