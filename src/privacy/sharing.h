// Shamir's secret sharing, over the scalars of the group ristretto255.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "privacy/entropy.h"

namespace medley::privacy {

using Scalar = std::array<uint8_t, 32>;

Scalar random_scalar(Entropy& entropy);

/// A share for each of the `holders`, which are distinct and from 0. Any `threshold` of them give the secret, and fewer
/// tell nothing of it.
std::vector<Scalar> split_secret(const Scalar& secret, std::span<const int64_t> holders, int64_t threshold,
                                 Entropy& entropy);

/// Puts secrets together from the shares of some holders.
class Combiner {
 public:
  explicit Combiner(std::span<const int64_t> holders);

  /// `shares` are in the holders' order.
  Scalar operator()(std::span<const Scalar> shares) const;

 private:
  std::vector<Scalar> factors_;  // Lagrange's, at 0
};

}  // namespace medley::privacy
