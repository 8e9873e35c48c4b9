#include "core/threads/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <mutex>
#include <set>
#include <thread>

#include "core/threads/parallel.h"

namespace medley {
namespace {

class ThreadPoolTest : public testing::Test {
 protected:
  void SetUp() override { set_pool_size(3); }
  void TearDown() override { set_pool_size(1); }
};

TEST_F(ThreadPoolTest, RunsEachTaskOnceEvenWhenTasksShareOutInTurn) {
  std::vector<std::atomic<int>> runs(size_t{4} * 50 * 20);
  parallel_for(4, 2, [&](size_t worker) {
    share_out(
        50, [&](int64_t outer) { share_out(20, [&](int64_t inner) { ++runs[(worker * 50 + outer) * 20 + inner]; }); });
  });
  EXPECT_TRUE(std::ranges::all_of(runs, [](const std::atomic<int>& count) { return count == 1; }));
}

TEST_F(ThreadPoolTest, PutsEveryIdleCoreToWork) {
  std::latch all_there(3);  // It opens only if three threads have a task at once.
  std::mutex mutex;
  std::set<std::thread::id> threads;
  share_out(3, [&](int64_t /*task*/) {
    all_there.arrive_and_wait();
    const std::scoped_lock lock(mutex);
    threads.insert(std::this_thread::get_id());
  });
  EXPECT_EQ(threads.size(), 3);
}

TEST_F(ThreadPoolTest, LeavesBusyCoresAlone) {
  const AtWork workers[3];
  std::atomic<int> elsewhere = 0;
  share_out(200, [&, own = std::this_thread::get_id()](int64_t /*task*/) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (std::this_thread::get_id() != own) ++elsewhere;
  });
  EXPECT_EQ(elsewhere, 0);
}

TEST_F(ThreadPoolTest, HandsAHelpersErrorToTheCaller) {
  std::latch both_there(2);
  const auto fail_elsewhere = [&, own = std::this_thread::get_id()](int64_t /*task*/) {
    both_there.arrive_and_wait();
    if (std::this_thread::get_id() != own) throw std::runtime_error("from a helper");
  };
  EXPECT_THROW(share_out(2, fail_elsewhere), std::runtime_error);
}

}  // namespace
}  // namespace medley
