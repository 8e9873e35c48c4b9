#include "report/run/live_report.h"

#include "report/run/run_report.h"

namespace medley {

void LiveReport::round_ended(const RoundMetrics& metrics, int rounds) {
  if (events_) events_->add(metrics);
  if (metrics.round < rounds && std::chrono::steady_clock::now() >= due_) refresh();
}

// The page is not worth more than a hundredth of the run's time.
void LiveReport::refresh() {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  try {
    write_run_report(folder_);
  } catch (const std::exception& error) {
    if (warned_.insert(error.what()).second) warn_(fmt::format("{} is not up to date: {}", kReportFile, error.what()));
  }
  due_ = Clock::now() + std::max<Clock::duration>(std::chrono::seconds(2), 100 * (Clock::now() - began));
}

}  // namespace medley
