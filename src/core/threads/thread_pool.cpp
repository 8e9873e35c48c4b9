#include "core/threads/thread_pool.h"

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
  RunContext& run = this_run();
  std::atomic<int64_t> next = 0;
  std::atomic<int> helpers = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;

  void work() noexcept {
    const RunScope scope(run);
    for (int64_t index = next++; index < count && !failed; index = next++) {
      try {
        task(index);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
  }
};

}  // namespace

class ThreadPool {
 public:
  explicit ThreadPool(int cores) : size_(cores) {}

  std::atomic<int> at_work = 0;

  // A server that works between its clients' steps takes a core too.
  int idle() const { return size_ - std::max(at_work.load(), 1); }

  void run(Job& job) {
    {
      const std::scoped_lock lock(mutex_);
      while (std::ssize(threads_) < idle()) {
        threads_.emplace_back([this, rank = std::ssize(threads_)](const std::stop_token& stop) { help(rank, stop); });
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

  void help(int64_t rank, const std::stop_token& stop) {
    // Waking takes longer than many a job, and the next one is seldom far off.
    constexpr std::chrono::microseconds kAlert(500);
    for (;;) {
      const auto until = std::chrono::steady_clock::now() + kAlert;
      while (!any_open_ && rank < idle() && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      std::unique_lock lock(mutex_);
      if (open_.empty() && rank < idle() && std::chrono::steady_clock::now() < until) continue;
      if (!opened_.wait(lock, stop, [&] { return !open_.empty() && rank < idle(); })) return;
      Job& job = *open_.front();
      ++job.helpers;
      lock.unlock();
      job.work();
      close(job);
      --job.helpers;
    }
  }

  int size_;
  std::mutex mutex_;
  std::condition_variable_any opened_;
  std::vector<Job*> open_;  // oldest, and so largest, first
  std::atomic<bool> any_open_ = false;
  std::vector<std::jthread> threads_;  // Last, so that they end before the rest is destroyed.
};

void set_pool_size(int cores) { this_run().pool = cores > 1 ? std::make_shared<ThreadPool>(cores) : nullptr; }

AtWork::AtWork() : pool_(this_run().pool.get()) {
  if (pool_ != nullptr) ++pool_->at_work;
}

AtWork::~AtWork() {
  if (pool_ != nullptr) --pool_->at_work;
}

void share_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  ThreadPool* pool = count < 2 ? nullptr : this_run().pool.get();
  if (pool == nullptr || pool->idle() < 1) {
    for (int64_t index = 0; index < count; ++index) task(index);
    return;
  }
  Job job{.task = task, .count = count};
  pool->run(job);
}

}  // namespace medley
