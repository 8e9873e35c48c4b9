#include "privacy/accountant.h"

#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

namespace medley::privacy {
namespace {

// ln Φ(−x). Where erfc would underflow, Mills' series is exact to the last digits.
double log_tail(double x) {
  if (x < 30) return std::log(std::erfc(x / std::numbers::sqrt2) / 2);
  const double r = 1 / (x * x);
  return -x * x / 2 - std::log(x * std::sqrt(2 * std::numbers::pi)) +
         std::log1p(r * (-1 + r * (3 + r * (-15 + r * 105))));
}

// δ(ε) = Φ(μ/2 − ε/μ) − e^ε Φ(−μ/2 − ε/μ).
double delta_of(double epsilon, double mu) {
  const double first = log_tail(epsilon / mu - mu / 2);
  return -std::exp(first) * std::expm1(epsilon + log_tail(epsilon / mu + mu / 2) - first);
}

// The least x from 0 at which `enough` holds, given that it then goes on holding. The margin covers rounding.
double least(const std::function<bool(double)>& enough, double margin) {
  double low = 0;
  double high = 1;
  while (!enough(high) && std::isfinite(high)) low = std::exchange(high, 2 * high);
  for (int step = 0; step < 100; ++step) {
    const double middle = (low + high) / 2;
    (enough(middle) ? high : low) = middle;
  }
  return high * (1 + margin);
}

}  // namespace

double epsilon_of(int64_t releases, double noise, double delta) {
  if (releases == 0) return 0;
  const double mu = 2 * std::sqrt(releases) / noise;
  return least([&](double epsilon) { return delta_of(epsilon, mu) <= delta; }, 1e-7);
}

double noise_for(int64_t releases, double epsilon, double delta) {
  return least([&](double noise) { return epsilon_of(releases, noise, delta) <= epsilon; }, 1e-7);
}

}  // namespace medley::privacy
