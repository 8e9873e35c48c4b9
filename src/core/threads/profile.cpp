#include "core/threads/profile.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <ctime>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <utility>

#include "core/threads/run_context.h"

namespace medley::profile {

struct Record {
  std::mutex mutex;
  std::array<double, kActivities> seconds{};
  std::map<std::pair<std::string, std::string>, LayerTotals> layers;
  std::optional<double> first_step;
  std::atomic<bool> awaiting_step = true;
};

namespace {

using Clock = std::chrono::steady_clock;

// A thread adds to the record only when its outermost scope ends.
struct Timesheet {
  std::optional<Activity> current;
  Clock::time_point since;
  std::array<double, kActivities> seconds{};

  void turn_to(std::optional<Activity> next) {
    const Clock::time_point now = Clock::now();
    if (current) seconds[static_cast<size_t>(*current)] += std::chrono::duration<double>(now - since).count();
    current = next;
    since = now;
  }
};

thread_local Timesheet timesheet;

Record& record() { return *this_run().profile; }

// By the kernel's note of when it made the process, which is in ticks of 10 ms and comes before any library is loaded.
std::optional<double> age_of_process() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));  // The second field is a name, and may hold anything.
  constexpr int kStartField = 22;
  std::string skipped;
  for (int field = 3; field < kStartField; ++field) fields >> skipped;
  double ticks = 0;
  timespec now{};
  if (!(fields >> ticks) || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec) -
         ticks / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

}  // namespace

bool on() { return this_run().profile != nullptr; }

void add_layer(std::string_view network, std::string_view layer, Direction direction, double seconds, double flops) {
  if (!on()) return;
  const std::scoped_lock lock(record().mutex);
  LayerTotals& totals = record().layers[{std::string(network), std::string(layer)}];
  totals.seconds[static_cast<size_t>(direction)] += seconds;
  totals.flops[static_cast<size_t>(direction)] += flops;
}

void Scope::enter(Activity activity, Role role) {
  if (role != kWorker && !timesheet.current) return;
  entered_ = true;
  outer_ = timesheet.current;
  timesheet.turn_to(activity);
}

void Scope::leave() {
  timesheet.turn_to(outer_);
  if (outer_) return;
  if (!on()) {
    timesheet.seconds = {};
    return;
  }
  const std::scoped_lock lock(record().mutex);
  for (size_t i = 0; i < kActivities; ++i) record().seconds[i] += std::exchange(timesheet.seconds[i], 0);
}

void note_step() {
  if (!on() || !record().awaiting_step.exchange(false)) return;
  const std::scoped_lock lock(record().mutex);
  record().first_step = age_of_process();
}

void start() { this_run().profile = std::make_shared<Record>(); }

void reset() {
  if (!on()) return;
  record().seconds = {};
  record().layers.clear();
}

Totals stop() {
  const std::shared_ptr<const Record> ended = std::exchange(this_run().profile, nullptr);
  Totals totals{.seconds = ended->seconds, .seconds_to_first_step = ended->first_step};
  for (const auto& [names, layer] : ended->layers) {
    totals.layers.push_back(
        {.network = names.first, .layer = names.second, .seconds = layer.seconds, .flops = layer.flops});
  }
  return totals;
}

}  // namespace medley::profile
