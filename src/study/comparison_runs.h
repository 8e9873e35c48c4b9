#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "federation/simulation.h"
#include "study/comparison_plan.h"

namespace medley {

/// The runs of a comparison in their folder, which other processes may be working in too.
class ComparisonRuns {
 public:
  /// Checks every run that is not known to be finished, on data that is loaded once for all methods. Throws
  /// InputError, having written nothing, if one cannot run or its folder holds something else.
  ComparisonRuns(const ComparisonRequest& request, fs::path folder, const Methods& methods);

  struct Hooks {
    std::function<void(const Experiment&, const RunFolder&)> run;
    std::function<void(const std::string&)> note;
  };

  /// Lists the runs in the folder, and finishes those of the shard. Returns the names of those that failed.
  Names complete(const Shard& shard, const Hooks& hooks);

 private:
  struct Run {
    report::ListedRun listed;
    size_t variant = 0;
    size_t candidate = 0;
    int64_t place = 0;  // for shards: the seeds of a candidate are neighbours, so that each shard gets some of each
    std::string asked;
    bool finished = false;
  };

  Config config_of(const Run& run) const;
  Experiment prepared(Config config, size_t variant);
  void keep_split_of_earlier_runs(Variant& variant);
  void resolve(size_t variant, const ComparisonRequest& request);
  void check_folder(Run& run) const;
  void attempt(const Run& run, const Hooks& hooks);

  fs::path folder_;
  const Methods& methods_;
  Arrays arrays_;
  std::vector<Variant> variants_;
  std::vector<Run> runs_;
  std::vector<report::ListedRun> earlier_;
  Names notes_;

  struct Loaded {
    size_t variant;
    Names settings;  // the data's keys as they were asked for, and as they were resolved
    Corpus corpus;
  };
  std::optional<Loaded> loaded_;
};

}  // namespace medley
