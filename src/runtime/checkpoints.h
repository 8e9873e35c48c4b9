#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "core/array.h"
#include "core/manifest.h"

namespace medley {

/// The checkpoints/ folder of a run. State files never change, and count only once a manifest names them, so a crash
/// at any moment leaves the last checkpoint whole. The newest two are kept.
class Checkpoints {
 public:
  explicit Checkpoints(std::filesystem::path folder);

  /// The newest checkpoint whose files all match their checksums, or nothing if none was ever made. A damaged one is
  /// passed over with a warning; if all are damaged, that is an InputError.
  std::optional<Manifest> recover(const std::function<void(const std::string&)>& warn);
  Arrays read(const SavedState& state) const;
  /// Copies a checkpoint that recover() gave into a new folder, durably.
  void copy(const Manifest& manifest, const std::filesystem::path& folder) const;

  /// Writes one party's state for the next checkpoint, unless it equals `previous`. Call wait() first. Different
  /// parties may be staged at once.
  SavedState stage(const std::string& party, const Arrays& state, const SavedState& previous) const;
  /// Begins to make the staged files, `metrics` and the manifest durable, behind the caller's next round.
  void commit(Manifest manifest, std::filesystem::path metrics);
  /// Returns once the last commit is on the disk, or throws what stopped it.
  void wait();
  /// Deletes what was staged and never committed, which matters when the disk is full.
  void discard_staged() noexcept;

 private:
  void make_durable(const Manifest& manifest, const std::filesystem::path& metrics);
  void prune(const Manifest& newest) const;

  std::filesystem::path folder_;
  std::optional<Manifest> committed_;
  std::future<void> pending_;  // Last, so that it is waited for before the rest is destroyed.
};

}  // namespace medley
