#include "privacy/accountant.h"

#include <cmath>
#include <functional>
#include <map>
#include <mutex>
#include <numbers>
#include <utility>

#include "privacy/loss_distribution.h"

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
double least(const std::function<bool(double)>& enough, double margin, double tolerance = 0) {
  double low = 0;
  double high = 1;
  while (!enough(high) && std::isfinite(high)) low = std::exchange(high, 2 * high);
  for (int step = 0; step < 100 && high - low > tolerance * high; ++step) {
    const double middle = (low + high) / 2;
    (enough(middle) ? high : low) = middle;
  }
  return high * (1 + margin);
}

double gaussian_epsilon(double mu, double delta) {
  return mu == 0 ? 0 : least([&](double epsilon) { return delta_of(epsilon, mu) <= delta; }, 1e-7);
}

// All clients of a simulation ask the same in each round.
double remembered_epsilon(const Releases& releases, double delta) {
  constexpr size_t kMostKept = 4096;
  static std::mutex mutex;
  static std::map<std::pair<Releases, double>, double> known;
  const std::scoped_lock lock(mutex);
  if (known.size() > kMostKept) known.clear();
  const std::pair key(releases, delta);
  if (!known.contains(key)) known.emplace(key, epsilon_by_loss_distribution(releases, delta));
  return known.at(key);
}

}  // namespace

Releases with(Releases releases, const Release& more) {
  for (Release& release : releases) {
    if (release.noise != more.noise || release.sampling != more.sampling) continue;
    release.times += more.times;
    return releases;
  }
  releases.push_back(more);
  return releases;
}

double epsilon_of(const Releases& releases, double delta) {
  Releases sampled;
  double squared_mu = 0;
  for (const Release& release : releases) {
    if (release.sampling == 1) squared_mu += static_cast<double>(release.times) / (release.noise * release.noise);
    if (release.sampling < 1 && release.times > 0) sampled = with(std::move(sampled), release);
  }
  if (sampled.empty()) return gaussian_epsilon(std::sqrt(squared_mu), delta);
  if (squared_mu > 0) sampled.push_back({.noise = 1 / std::sqrt(squared_mu)});
  return remembered_epsilon(sampled, delta);
}

double noise_for(Release next, const Releases& others, double epsilon, double delta) {
  constexpr double kLeastNoise = 0.05;  // With sampling, less takes the loss past the range of float64.
  const auto enough = [&](double noise) {
    next.noise = noise;
    return (next.sampling == 1 || noise >= kLeastNoise) && epsilon_of(with(others, next), delta) <= epsilon;
  };
  return next.sampling == 1 ? least(enough, 1e-7) : least(enough, 0, 1e-3);
}

double epsilon_of(int64_t releases, double noise, double delta) {
  return gaussian_epsilon(2 * std::sqrt(releases) / noise, delta);
}

double noise_for(int64_t releases, double epsilon, double delta) {
  return least([&](double noise) { return epsilon_of(releases, noise, delta) <= epsilon; }, 1e-7);
}

}  // namespace medley::privacy
