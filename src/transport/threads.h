#pragma once

#include <functional>
#include <limits>
#include <string>
#include <string_view>

#include "transport/transport.h"

namespace medley {

/// The transport of a simulation: clients live in this process and are served by worker threads, longest first.
class ThreadTransport : public Transport {
 public:
  /// Answers a request as `client`. Called for different clients at once.
  using Handler = std::function<std::string(int client, std::string_view request)>;
  /// How long a client takes compared with the others.
  using Cost = std::function<double(int client)>;

  /// What bounds the memory of a large exchange.
  struct Pacing {
    /// Calls are reordered only within runs of this many, and at most two runs' replies wait for an earlier one.
    size_t window = std::numeric_limits<size_t>::max();
    /// If set, it is called on a thread of its own for the clients that are next, while the current ones work.
    std::function<void(int client)> fetch;
  };

  ThreadTransport(int workers, Handler handler, Cost cost, Pacing pacing);
  ThreadTransport(int workers, Handler handler, Cost cost)
      : ThreadTransport(workers, std::move(handler), std::move(cost), {}) {}

  void exchange(std::span<const Call> calls, const Receiver& receive) override;

 private:
  int workers_;
  Handler handler_;
  Cost cost_;
  Pacing pacing_;
};

}  // namespace medley
