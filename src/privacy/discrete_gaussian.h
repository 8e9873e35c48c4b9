// Noise that is safe in floating point: a sum is rounded to whole steps, and gets whole steps of noise. So its low bits
// tell nothing (Mironov, 2012). docs/privacy.md gives the argument.
#pragma once

#include "privacy/entropy.h"

namespace medley::privacy {

/// The deviation of the discrete Gaussian is a little over this.
inline constexpr double kStepsInADeviation = 0x1p28;

/// Draws of it, in whole steps.
std::vector<int64_t> discrete_gaussian(int64_t count, Entropy& entropy);

/// One site's noise on a sum that a patient moves by a length of at most 1.
class GaussianNoise {
 public:
  /// The shares of any `sharers` sites together have the deviation `noise`, in each of the sum's `values`.
  GaussianNoise(double noise, int64_t values, int64_t sharers = 1);

  double step() const { return step_; }
  /// That of the total of so many sites.
  double deviation(int64_t sites) const;
  /// int64: some of the sum's values in steps, with this site's share of the noise.
  Tensor in_steps(const Tensor& values, Entropy& entropy) const;
  /// float64: the same in the values' own unit.
  Tensor added_to(const Tensor& values, Entropy& entropy) const {
    return in_steps(values, entropy).to(at::kDouble) * step_;
  }

 private:
  double step_;
};

}  // namespace medley::privacy
