#include "federation/client/exchange_cache.h"

#include "federation/wire/wire.h"

namespace medley {

ExchangeCache::ExchangeCache(std::span<const Call> calls, bool stateless) : stateless_(stateless) {
  for (const Call& call : calls) ++receivers_[std::string_view(*call.request).begin()];
}

std::shared_ptr<const wire::Request> ExchangeCache::request(std::string_view bytes) {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = requests_.find(bytes.begin()); found != requests_.end()) return found->second;
  }
  auto decoded = std::make_shared<const wire::Request>(wire::decode_request(bytes));
  if (receivers_.at(bytes.begin()) == 1 || (!stateless_ && decoded->step != wire::kEvaluate)) return decoded;
  const std::scoped_lock lock(mutex_);
  return requests_.emplace(bytes.begin(), std::move(decoded)).first->second;
}

Inference& ExchangeCache::inference() {
  const std::scoped_lock lock(mutex_);
  return inferences_[std::this_thread::get_id()];
}

}  // namespace medley
