#pragma once

#include <chrono>
#include <functional>
#include <set>

#include "report/run/tensorboard.h"

namespace medley {

/// Keeps a run's page and its TensorBoard events up to date while it goes.
class LiveReport {
 public:
  LiveReport(fs::path folder, std::function<void(const std::string&)> warn)
      : folder_(std::move(folder)), warn_(std::move(warn)) {}

  void begin(const std::vector<RoundMetrics>& so_far) { events_.emplace(folder_, so_far); }
  void round_ended(const RoundMetrics& metrics, int rounds);
  /// The page can be made again from the folder, so a failure is only a warning.
  void refresh();

 private:
  fs::path folder_;
  std::function<void(const std::string&)> warn_;
  std::optional<EventLog> events_;
  std::chrono::steady_clock::time_point due_;
  std::set<std::string> warned_;
};

}  // namespace medley
