// What belongs to one run, and not to the process, though it is needed too deep down to be passed by hand.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <type_traits>

namespace medley {

class ThreadPool;
namespace profile {
struct Record;
}

enum class Precision : uint8_t { kFloat32, kBfloat16 };

/// The thread that leads a run changes it, between the times at which others work for the run.
struct RunContext {
  const std::atomic<bool>* cancel = nullptr;
  int gpu = -1;  ///< Its index, or −1 for the CPU.
  /// What convolutions and matrix products compute in. Weights stay float32.
  Precision precision = Precision::kFloat32;
  int operator_threads = 0;  ///< 0 leaves it to libtorch.
  std::shared_ptr<ThreadPool> pool;
  std::shared_ptr<profile::Record> profile;
};

/// That of the run for which this thread works. A thread outside any run has one to itself.
RunContext& this_run();

/// While this exists, the thread works for a run, which must outlive it.
class RunScope {
 public:
  explicit RunScope(RunContext& run);
  RunScope(const RunScope&) = delete;
  RunScope& operator=(const RunScope&) = delete;
  ~RunScope();

 private:
  RunContext* outer_;
};

/// `work` as a function for another thread, on which it belongs to this thread's run.
template <class Work>
auto in_this_run(Work work) {
  return [&run = this_run(), work = std::move(work)](
             const auto&... arguments) -> std::invoke_result_t<const Work&, decltype(arguments)...> {
    const RunScope scope(run);
    return work(arguments...);
  };
}

/// Whether this thread's run has been cancelled.
bool stop_requested();

/// Throws Interrupted if it has. Long loops call this often.
void check_stop();

}  // namespace medley
