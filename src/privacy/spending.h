#pragma once

#include <filesystem>
#include <vector>

#include "medley/config.h"

namespace medley::privacy {

/// Why a client answers nothing once its budget has run out.
inline constexpr const char* kBudgetSpent = "its privacy budget is spent";

/// How many noisy uploads each client has made. It is kept apart from checkpoints, since a round that is played again
/// after a crash has still been seen. Different clients may use it at once.
class Spending {
 public:
  /// The name of its folder within a run's or a site's.
  static constexpr const char* kFolder = "privacy";

  /// Reads what `folder` holds. With an empty path nothing is kept on disk.
  Spending(const Config& config, int clients, std::filesystem::path folder);

  /// Whether one more release stays within the budget.
  bool can_release(int client) const;
  /// Counts a release, durably. Call it before the upload leaves.
  void spend(int client);
  int64_t most_releases() const;

 private:
  std::filesystem::path file_of(size_t client) const;

  const Config& config_;
  std::filesystem::path folder_;
  std::vector<int64_t> releases_;
};

}  // namespace medley::privacy
