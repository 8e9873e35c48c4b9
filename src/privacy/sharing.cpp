#include "privacy/sharing.h"

#include <sodium.h>

namespace medley::privacy {
namespace {

template <auto Operation>
Scalar apply(const Scalar& a, const Scalar& b) {
  Scalar result{};
  Operation(result.data(), a.data(), b.data());
  return result;
}

constexpr auto kPlus = apply<crypto_core_ristretto255_scalar_add>;
constexpr auto kMinus = apply<crypto_core_ristretto255_scalar_sub>;
constexpr auto kTimes = apply<crypto_core_ristretto255_scalar_mul>;

// Where a holder's share of the polynomial is taken. The secret is at 0.
Scalar point_of(int64_t holder) {
  Scalar point{};
  for (size_t byte = 0; byte < sizeof holder; ++byte)
    point[byte] = static_cast<uint8_t>(static_cast<uint64_t>(holder + 1) >> (8 * byte));
  return point;
}

}  // namespace

Scalar random_scalar(Entropy& entropy) {
  std::array<uint8_t, crypto_core_ristretto255_NONREDUCEDSCALARBYTES> wide{};
  entropy.fill(wide);
  Scalar scalar{};
  crypto_core_ristretto255_scalar_reduce(scalar.data(), wide.data());
  return scalar;
}

std::vector<Scalar> split_secret(const Scalar& secret, std::span<const int64_t> holders, int64_t threshold,
                                 Entropy& entropy) {
  std::vector<Scalar> coefficients(threshold, secret);  // from the highest power down
  for (Scalar& coefficient : std::span(coefficients).first(threshold - 1)) coefficient = random_scalar(entropy);
  std::vector<Scalar> shares(holders.size());
  for (size_t i = 0; i < holders.size(); ++i) {
    for (const Scalar& coefficient : coefficients)
      shares[i] = kPlus(kTimes(shares[i], point_of(holders[i])), coefficient);
  }
  return shares;
}

Combiner::Combiner(std::span<const int64_t> holders) {
  for (const int64_t holder : holders) {
    Scalar above{1};
    Scalar below{1};
    for (const int64_t other : holders) {
      if (other == holder) continue;
      above = kTimes(above, point_of(other));
      below = kTimes(below, kMinus(point_of(other), point_of(holder)));
    }
    Scalar inverse{};
    crypto_core_ristretto255_scalar_invert(inverse.data(), below.data());
    factors_.push_back(kTimes(above, inverse));
  }
}

Scalar Combiner::operator()(std::span<const Scalar> shares) const {
  Scalar secret{};
  for (size_t i = 0; i < factors_.size(); ++i) secret = kPlus(secret, kTimes(factors_[i], shares[i]));
  return secret;
}

}  // namespace medley::privacy
