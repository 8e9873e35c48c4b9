#include "transport/threads.h"

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <map>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <vector>

#include "core/threads/parallel.h"
#include "core/threads/run_context.h"

namespace medley {
namespace {

// Calls `fetch` for each turn that is at most `reach` turns away and has not begun.
class Lookahead {
 public:
  Lookahead(size_t turns, size_t reach, std::function<void(size_t)> fetch)
      : thread_(in_this_run([this, turns, reach, fetch = std::move(fetch)](const std::stop_token& stop) {
          for (size_t turn = reach;; ++turn) {
            std::unique_lock lock(mutex_);
            if (!moved_.wait(lock, stop, [&] { return turn < begun_ + reach; })) return;
            turn = std::max(turn, begun_);
            if (turn >= turns || stop.stop_requested()) return;
            lock.unlock();
            try {
              fetch(turn);
            } catch (const std::exception&) {
              return;  // The turn itself meets the same fault, and reports it.
            }
          }
        })) {}

  void begin(size_t turn) {
    const std::scoped_lock lock(mutex_);
    begun_ = std::max(begun_, turn + 1);
    moved_.notify_one();
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any moved_;
  size_t begun_ = 0;
  std::jthread thread_;
};

// Longest first. Calls that cost within about a tenth of each other keep their order, so that among like clients no
// reply waits in memory for an earlier one.
std::vector<size_t> serving_order(std::span<const Call> calls, const ThreadTransport::Cost& cost, size_t window) {
  constexpr double kGradesForFactorE = 10;
  std::vector<double> grades(calls.size());
  std::ranges::transform(calls, grades.begin(), [&](const Call& call) { return cost(call.client); });
  const double most = grades.empty() ? 0 : std::ranges::max(grades);
  for (double& grade : grades)
    grade =
        grade > 0 ? std::floor(kGradesForFactorE * std::log(most / grade)) : std::numeric_limits<double>::infinity();
  std::vector<size_t> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t call) { return std::pair(call / window, grades[call]); });
  return order;
}

}  // namespace

ThreadTransport::ThreadTransport(int workers, Handler handler, Cost cost, Pacing pacing)
    : workers_(workers), handler_(std::move(handler)), cost_(std::move(cost)), pacing_(std::move(pacing)) {}

void ThreadTransport::exchange(std::span<const Call> calls, const Receiver& receive) {
  const std::vector<size_t> order = serving_order(calls, cost_, pacing_.window);

  std::optional<Lookahead> lookahead;
  if (pacing_.fetch)
    lookahead.emplace(calls.size(), workers_, [&](size_t turn) { pacing_.fetch(calls[order[turn]].client); });

  std::mutex mutex;
  std::condition_variable advanced;
  std::map<size_t, std::string> early;  // replies that wait for those of earlier calls
  size_t due = 0;
  bool failed = false;
  const auto serve = [&](size_t turn) {
    std::unique_lock lock(mutex);
    advanced.wait(lock, [&] { return failed || order[turn] / pacing_.window <= due / pacing_.window + 1; });
    if (failed) return;
    lock.unlock();
    if (lookahead) lookahead->begin(turn);
    const Call& call = calls[order[turn]];
    std::string reply = handler_(call.client, *call.request);
    lock.lock();
    early.emplace(order[turn], std::move(reply));
    // Only one thread can find the reply that is due, so the others may go on while it is received.
    while (auto next = early.extract(due)) {
      lock.unlock();
      receive(next.key(), std::move(next.mapped()));
      lock.lock();
      ++due;
      advanced.notify_all();
    }
  };
  parallel_for(calls.size(), workers_, [&](size_t turn) {
    try {
      serve(turn);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      failed = true;
      advanced.notify_all();
      throw;
    }
  });
}

}  // namespace medley
