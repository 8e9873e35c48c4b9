#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/files.h"
#include "federation/plan/experiment.h"
#include "records/results.h"
#include "records/run_info.h"

namespace medley {

/// A run's folder, locked for this process for as long as this exists. docs/formats.md describes its files.
class RunFolder {
 public:
  /// Throws InputError unless a new run can go at `path`: nothing that is there is ever overwritten.
  static void require_free(const fs::path& path);

  /// Starts a run folder: the resolved config, the split, and the hashes of the inputs. `inherit` may add files to it
  /// before it counts as a run.
  static RunFolder create(const fs::path& path, const Experiment& experiment,
                          const std::function<void(const RunFolder&)>& inherit = {});
  /// The same for a server, which has no data.
  static RunFolder create_served(const fs::path& path, const Plan& plan);
  /// Opens a run folder that another process of this run has locked.
  static RunFolder join(const fs::path& path) { return RunFolder(path, false); }
  /// Opens a run folder. Throws InputError if there is none, or another process has it.
  static RunFolder open(const fs::path& path);

  /// What a run was built for, with its config as it stands.
  struct Origin : RunInfo {
    Config config;

    Past past() const { return {.rounds = earlier_rounds, .stages = earlier_stages}; }
    /// Throws InputError unless the plan has the generator and the files of networks that the run began with.
    void require_same_files(const Plan& plan) const;
  };
  /// Throws InputError if a setting that affects the result has changed since the run began.
  Origin origin(const Methods& methods) const;

  /// The experiment that was started here, up to `rounds` rounds if that is given. Throws InputError if the data, or a
  /// setting that affects the result, has changed since.
  Experiment load_experiment(const Methods& methods, std::optional<int64_t> rounds, const Arrays& arrays = {}) const;
  /// The sum of the surveys that the data was fitted to.
  Arrays survey_total() const;
  void write_config(const Config& config) const;

  const fs::path& path() const { return path_; }
  fs::path checkpoints() const { return path_ / "checkpoints"; }
  fs::path metrics() const { return path_ / kMetricsFile; }

  /// The lines in the first `bytes` of metrics.jsonl.
  std::vector<RoundMetrics> read_metrics(int64_t bytes) const;
  /// The same, and cuts the file back to them.
  std::vector<RoundMetrics> rewind_metrics(int64_t bytes) const;
  /// Adds a line, and returns the file's new size.
  int64_t append_metrics(const RoundMetrics& line) const;
  /// Adds a line, with the time, to run.log.
  void log(const std::string& line) const;
  /// Writes images/NAME-ROUND.png.
  void write_picture(const std::string& name, int round, const std::vector<Image>& images) const;
  void write_summary(const RunSummary& summary) const;

 private:
  explicit RunFolder(fs::path path, bool lock = true);
  static RunFolder claim(const fs::path& path);
  void seal(const Plan& plan) const;

  fs::path path_;
  std::unique_ptr<OutputFile> lock_;
};

}  // namespace medley
