// Where a run's time goes. Until start() is called nothing is measured, and a scope costs one test.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace medley::profile {

bool on();

enum class Direction : uint8_t { kForward, kBackward, kInference };

/// Adds to a layer's totals. `flops` is the dense count for all the samples. Any thread may call it.
void add_layer(std::string_view network, std::string_view layer, Direction direction, double seconds, double flops);

enum class Activity : uint8_t {
  kServer,
  kBatches,
  kPlanning,
  kForward,
  kLoss,
  kBackward,
  kOptimiser,
  kInference,
  kMethod,
  kEvaluation,
  kMessages,
  kClients,
  kCheckpoint,
  kIdle,
};
inline constexpr size_t kActivities = static_cast<size_t>(Activity::kIdle) + 1;

/// While this exists the thread's time goes to an activity, less that of the scopes within it. Only workers are timed:
/// a thread is one for the length of a scope that is made with kWorker.
class Scope {
 public:
  enum Role : uint8_t { kIfWorker, kWorker };

  explicit Scope(Activity activity, Role role = kIfWorker) {
    if (on()) enter(activity, role);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() {
    if (entered_) leave();
  }

 private:
  void enter(Activity activity, Role role);
  void leave();

  bool entered_ = false;
  std::optional<Activity> outer_;
};

/// What `work` returns, with its time given to an activity.
template <class Work>
auto timed(Activity activity, const Work& work) {
  const Scope scope(activity);
  return work();
}

/// Tells that a training step has ended.
void note_step();

struct LayerTotals {
  std::string network;
  std::string layer;
  std::array<double, 3> seconds{};  ///< By Direction, as are the flops.
  std::array<double, 3> flops{};
};

struct Totals {
  std::array<double, kActivities> seconds{};  ///< By Activity, summed over the workers.
  std::vector<LayerTotals> layers;
  std::optional<double> seconds_to_first_step;  ///< From the start of the process.
};

/// Begins to measure this thread's run, from nothing.
void start();
/// Forgets the activities and layers so far.
void reset();
/// Ends the measuring that start() began. Scopes that are still open are not in the totals.
Totals stop();

}  // namespace medley::profile
