#pragma once

#include <filesystem>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "federation/checkpoint/state_files.h"
#include "medley/array.h"
#include "records/manifest.h"

namespace medley {

using Warn = std::function<void(const std::string&)>;

/// The checkpoints/ folder of a run. State files never change, and count only once a manifest names them, so a crash
/// at any moment leaves the last checkpoint whole. The newest two are kept, and perhaps the best.
class Checkpoints {
 public:
  explicit Checkpoints(std::filesystem::path folder);

  const std::filesystem::path& folder() const { return folder_; }

  /// The newest checkpoint whose files match their checksums and whose rounds are all in metrics.jsonl, or nothing if
  /// none was ever made. A damaged one is passed over with a warning; if all are, or there is nobody to warn, that is
  /// an InputError. It changes nothing on disk.
  std::optional<Manifest> recover(const Warn& warn);
  /// That of one round, if it is there. Throws InputError if it is damaged.
  std::optional<Manifest> of_round(int round) const;
  Arrays read(const SavedState& state) const { return read_state(folder_, state); }
  /// Copies a checkpoint that recover() gave into a new folder, durably.
  void copy(const Manifest& manifest, const std::filesystem::path& folder) const;

  /// Begins to make a manifest, its files and `metrics` durable, behind the caller's next round. Of the older
  /// checkpoints, the newest and that of round `pinned` stay.
  void commit(Manifest manifest, std::filesystem::path metrics, std::optional<int> pinned = {});
  /// Returns once the last commit is on the disk, or throws what stopped it.
  void wait();
  /// Deletes whatever belongs to no checkpoint that was recovered or committed. Nobody may be writing state.
  void sweep() noexcept;
  /// The same, and deletes the recovered checkpoints of other rounds than these.
  void keep_only(const std::vector<int>& rounds);

 private:
  void make_durable(const Manifest& manifest, const std::filesystem::path& metrics, std::optional<int> pinned);

  std::filesystem::path folder_;
  std::vector<Manifest> kept_;  // newest first
  std::future<void> pending_;   // Last, so that it is waited for before the rest is destroyed.
};

}  // namespace medley
