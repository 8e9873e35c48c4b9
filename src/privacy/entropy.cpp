#include "privacy/entropy.h"

#include <ATen/ops/special_ndtri.h>
#include <sodium.h>

#include "medley/errors.h"
#include "privacy/options.h"

namespace medley::privacy {

Entropy::Entropy() {
  if (sodium_init() < 0) throw RunError("the system has no entropy to give");
  randombytes_buf(key_.data(), key_.size());
}

Entropy::Entropy(const std::array<uint8_t, 32>& key) : Entropy() { key_ = key; }

Entropy::Entropy(const Config& config, Stream stream) : Entropy() {
  if (!config[options::kSeededNoise]) return;
  for (uint8_t& byte : key_) byte = static_cast<uint8_t>(stream.bits());
}

void Entropy::fill(std::span<uint8_t> bytes) {
  static_assert(sizeof draws_ == crypto_stream_chacha20_NONCEBYTES && sizeof key_ == crypto_stream_chacha20_KEYBYTES);
  ++draws_;
  if (!bytes.empty())
    crypto_stream_chacha20(bytes.data(), bytes.size(), reinterpret_cast<const uint8_t*>(&draws_), key_.data());
}

Tensor Entropy::normal(const Shape& shape) {
  const Array bits(DType::kInt64, shape);
  fill({reinterpret_cast<uint8_t*>(bits.bytes().data()), bits.bytes().size()});
  // The middles of 2⁵² equal parts of (0, 1), through the inverse of the distribution function.
  constexpr int64_t kParts = int64_t{1} << 52U;
  return at::special_ndtri((to_tensor(bits).bitwise_and(kParts - 1).to(at::kDouble) + 0.5) /
                           static_cast<double>(kParts));
}

}  // namespace medley::privacy
