#include "core/crew.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace medley {
namespace {

struct Job {
  const std::function<void(int64_t)>& task;
  int64_t count;
  std::atomic<int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void work() noexcept {
    for (int64_t index = next++; index < count && !failed; index = next++) {
      try {
        task(index);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
  }
};

class Crew {
 public:
  std::atomic<int> size = 1;
  std::atomic<int> at_work = 0;

  // A server that works between its clients' steps takes a core too.
  int idle() const { return size - std::max(at_work.load(), 1); }

  void run(Job& job) {
    {
      const std::scoped_lock lock(mutex_);
      while (hired_ < idle()) {
        std::thread(&Crew::help, this, hired_).detach();
        ++hired_;
      }
      open_.push_back(&job);
      any_open_ = true;
    }
    opened_.notify_all();
    job.work();
    close(job);
    while (job.helpers > 0) std::this_thread::yield();
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  void close(Job& job) {
    const std::scoped_lock lock(mutex_);
    std::erase(open_, &job);
    any_open_ = !open_.empty();
  }

  [[noreturn]] void help(int rank) {
    // Waking takes longer than many a job, and the next one is seldom far off.
    constexpr std::chrono::microseconds kAlert(500);
    for (;;) {
      const auto until = std::chrono::steady_clock::now() + kAlert;
      while (!any_open_ && rank < idle() && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      std::unique_lock lock(mutex_);
      if (open_.empty() && rank < idle() && std::chrono::steady_clock::now() < until) continue;
      opened_.wait(lock, [&] { return !open_.empty() && rank < idle(); });
      Job& job = *open_.front();
      ++job.helpers;
      lock.unlock();
      job.work();
      close(job);
      --job.helpers;
    }
  }

  std::mutex mutex_;
  std::condition_variable opened_;
  std::vector<Job*> open_;  // oldest, and so largest, first
  std::atomic<bool> any_open_ = false;
  int hired_ = 0;
};

Crew& crew() {
  static Crew& one = *new Crew;  // Its threads wait on it until the process ends.
  return one;
}

}  // namespace

void set_crew_size(int cores) { crew().size = cores; }

AtWork::AtWork() { ++crew().at_work; }

AtWork::~AtWork() { --crew().at_work; }

void share_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  if (count < 2 || crew().idle() < 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job{.task = task, .count = count};
  crew().run(job);
}

}  // namespace medley
