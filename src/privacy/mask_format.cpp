#include "privacy/mask_format.h"

#include <sodium.h>

namespace medley::privacy::masking {
namespace {

Key hashed(std::string_view purpose, const Key& secret) {
  Key hash{};
  crypto_generichash(hash.data(), hash.size(), reinterpret_cast<const uint8_t*>(purpose.data()), purpose.size(),
                     secret.data(), secret.size());
  return hash;
}

void apply_mask(FixedPointVector& values, const Key& seed, bool add) {
  if (values.size() == 0) return;
  std::vector<uint64_t> mask(values.size());
  randombytes_buf_deterministic(mask.data(), std::span(mask).size_bytes(), seed.data());
  values.add(mask, add);
}

}  // namespace

Key public_key_of(const Scalar& for_masks) {
  Key key{};
  crypto_scalarmult_ristretto255_base(key.data(), for_masks.data());
  return key;
}

Key hash_of(const Scalar& own_mask) { return hashed("medley commitment", own_mask); }

void apply_own_mask(FixedPointVector& values, const Scalar& seed, bool add) {
  apply_mask(values, hashed("medley own mask", seed), add);
}

void apply_pair_mask(FixedPointVector& values, const Scalar& secret, const Key& other, bool add) {
  Key shared{};
  if (crypto_scalarmult_ristretto255(shared.data(), secret.data(), other.data()) != 0)
    throw RunError("a peer's key is not one");
  apply_mask(values, hashed("medley pair mask", shared), add);
}

}  // namespace medley::privacy::masking
