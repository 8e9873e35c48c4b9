#include "transport/threads.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numeric>
#include <vector>

#include "core/parallel.h"

namespace medley {

ThreadTransport::ThreadTransport(int workers, Handler handler, Cost cost)
    : workers_(workers), handler_(std::move(handler)), cost_(std::move(cost)) {}

void ThreadTransport::exchange(std::span<const Call> calls, const Receiver& receive) {
  std::vector<size_t> order(calls.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t call) { return cost_(calls[call].client); });

  std::mutex mutex;
  std::map<size_t, std::string> early;  // replies that wait for those of earlier calls
  size_t due = 0;
  parallel_for(calls.size(), workers_, [&](size_t turn) {
    const Call& call = calls[order[turn]];
    std::string reply = handler_(call.client, *call.request);
    const std::scoped_lock lock(mutex);
    early.emplace(order[turn], std::move(reply));
    while (auto next = early.extract(due)) {
      receive(due, std::move(next.mapped()));
      ++due;
    }
  });
}

}  // namespace medley
