#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/transport.h"

namespace medley {

/// The transport of a simulation: clients live in this process and are served by worker threads, longest first.
class ThreadTransport : public Transport {
 public:
  /// Answers a request as `client`. Called for different clients at once.
  using Handler = std::function<std::string(int client, std::string_view request)>;
  /// How long a client takes compared with the others.
  using Cost = std::function<double(int client)>;

  ThreadTransport(int workers, Handler handler, Cost cost);

  void exchange(std::span<const Call> calls, const Receiver& receive) override;

 private:
  int workers_;
  Handler handler_;
  Cost cost_;
};

}  // namespace medley
