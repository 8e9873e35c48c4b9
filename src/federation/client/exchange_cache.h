#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <thread>

#include "federation/wire/codec.h"
#include "train/batches.h"
#include "transport/transport.h"

namespace medley {

/// What the clients of one process can share during an exchange. Any thread may call it.
class ExchangeCache {
 public:
  /// The calls must outlive it. `stateless` is the method's.
  ExchangeCache(std::span<const Call> calls, bool stateless);

  /// A request that goes to several clients is decoded once, unless they might keep or change it.
  std::shared_ptr<const wire::Request> request(std::string_view bytes);
  /// The calling thread's.
  Inference& inference();

 private:
  bool stateless_;
  std::map<std::string_view::iterator, int> receivers_;  // of each request, by where it lies
  std::mutex mutex_;
  std::map<std::string_view::iterator, std::shared_ptr<const wire::Request>> requests_;
  std::map<std::thread::id, Inference> inferences_;
};

}  // namespace medley
