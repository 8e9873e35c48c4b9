#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace medley {

/// A request for one client. A broadcast shares its bytes among its calls.
struct Call {
  int client;
  std::shared_ptr<const std::string> request;
};

/// Carries bytes between the server and its clients, and knows nothing of their meaning.
class Transport {
 public:
  using Receiver = std::function<void(size_t call, std::string reply)>;

  virtual ~Transport() = default;

  /// Delivers the calls, at most one for each client, and returns when all are answered or given up on. `receive` gets
  /// each reply with its call's position, in the order of the calls and one at a time, though perhaps on another
  /// thread.
  virtual void exchange(std::span<const Call> calls, const Receiver& receive) = 0;
};

}  // namespace medley
