#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/files.h"
#include "core/versioned.h"
#include "runtime/experiment.h"

namespace medley {

/// A run's folder, locked for this process for as long as this exists. docs/formats.md describes its files.
class RunFolder {
 public:
  /// Whether a run was started at `path`.
  static bool holds_run(const fs::path& path);
  /// Throws InputError unless a new run can go at `path`: nothing that is there is ever overwritten.
  static void require_free(const fs::path& path);

  /// Starts a run folder: the resolved config, the split, and the hashes of the inputs. `inherit` may add files to it
  /// before it counts as a run.
  static RunFolder create(const fs::path& path, const Experiment& experiment,
                          const std::function<void(const RunFolder&)>& inherit = {});
  /// Opens a run folder. Throws InputError if there is none, or another process has it.
  static RunFolder open(const fs::path& path);

  /// What a run was built for. It can be read without the data.
  struct Origin {
    Config config;
    Shape input;
    int64_t classes = 0;
    Past past;
    std::string data_sha256;
    std::string public_sha256;
    std::string split_sha256;
    Names generator_sha256;

    /// Throws InputError unless the experiment has the generator that the run began with.
    void require_same_generator(const Experiment& experiment) const;
  };
  /// Throws InputError if a setting that affects the result has changed since the run began.
  Origin origin(const Methods& methods) const;

  /// The experiment that was started here, up to `rounds` rounds if that is given. Throws InputError if the data, or a
  /// setting that affects the result, has changed since.
  Experiment load_experiment(const Methods& methods, std::optional<int64_t> rounds) const;
  void write_config(const Config& config) const;

  const fs::path& path() const { return path_; }
  fs::path checkpoints() const { return path_ / "checkpoints"; }
  fs::path metrics() const { return path_ / "metrics.jsonl"; }

  /// Cuts metrics.jsonl back to its first `bytes`, and returns those lines.
  std::vector<Json> rewind_metrics(int64_t bytes) const;
  /// Adds a line, and returns the file's new size.
  int64_t append_metrics(const Json& line) const;
  /// Adds a line, with the time, to run.log.
  void log(const std::string& line) const;
  /// Writes images/NAME-ROUND.png.
  void write_picture(const std::string& name, int round, const std::vector<Image>& images) const;
  void write_summary(const Json& summary) const;

 private:
  explicit RunFolder(fs::path path);

  fs::path path_;
  std::unique_ptr<OutputFile> lock_;
};

}  // namespace medley
