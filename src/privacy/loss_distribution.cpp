#include "privacy/loss_distribution.h"

#include <ATen/ops/fft_irfft.h>
#include <ATen/ops/fft_rfft.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "medley/model.h"

namespace medley::privacy {
namespace {

constexpr int64_t kPoints = int64_t{1} << 16U;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kFarthestLoss = 600;  // e to this power is still a float64.

double normal_between(double low, double high) {
  if (low < -high) return normal_between(-high, -low);
  return (std::erfc(low / std::numbers::sqrt2) - std::erfc(high / std::numbers::sqrt2)) / 2;
}

// One release is a draw from N(0, σ²) without the patient, and from (1 − q)·N(0, σ²) + q·N(1, σ²) with them. The loss
// is the logarithm of the ratio of the two densities, under the first of them that `removed` puts on top.
struct Mechanism {
  Release release;
  bool removed;

  // The draw at which the ratio of with to without has this logarithm.
  double draw_at(double log_ratio) const {
    const double rest = release.sampling == 1 ? std::exp(log_ratio) : std::expm1(log_ratio) + release.sampling;
    return rest <= 0 ? -kInfinity : 0.5 + release.noise * release.noise * std::log(rest / release.sampling);
  }

  // The losses within which all draws but a negligible share lie.
  std::pair<double, double> range() const {
    constexpr double kDeviations = 9.5;
    const auto log_ratio = [&](double draw) {
      const double ratio = std::exp((draw - 0.5) / (release.noise * release.noise));
      return std::clamp(std::log(1 - release.sampling + release.sampling * ratio), -kFarthestLoss, kFarthestLoss);
    };
    const double low = log_ratio(-kDeviations * release.noise);
    const double high = log_ratio(1 + kDeviations * release.noise);
    return removed ? std::pair(low, high) : std::pair(-high, -low);
  }

  // The chance of a loss between these, under the upper density and under the lower.
  std::pair<double, double> chances(double low, double high) const {
    const double from = draw_at(removed ? low : -high) / release.noise;
    const double to = draw_at(removed ? high : -low) / release.noise;
    if (from >= to) return {0, 0};
    const double without = normal_between(from, to);
    const double with = (1 - release.sampling) * without +
                        release.sampling * normal_between(from - 1 / release.noise, to - 1 / release.noise);
    return removed ? std::pair(with, without) : std::pair(without, with);
  }
};

// The chances of the losses (first + i)·step. Those between two points go to both, so that neither density changes.
struct Losses {
  Losses(const Mechanism& mechanism, double step) : times(static_cast<double>(mechanism.release.times)) {
    const auto [low, high] = mechanism.range();
    first = static_cast<int64_t>(std::floor(low / step));
    const auto loss = [&](int64_t i) { return static_cast<double>(first + i) * step; };
    const int64_t last = static_cast<int64_t>(std::ceil(high / step)) - first;
    chances.resize(last + 1);
    chances[0] = mechanism.chances(-kInfinity, loss(0)).first;
    infinite = mechanism.chances(loss(last), kInfinity).first;
    for (int64_t i = 0; i < last; ++i) {
      const auto [upper, lower] = mechanism.chances(loss(i), loss(i + 1));
      const double above = std::clamp((upper - lower * std::exp(loss(i))) / -std::expm1(-step), 0.0, upper);
      chances[i] += upper - above;
      chances[i + 1] += above;
    }
  }

  double times;
  int64_t first = 0;
  std::vector<double> chances;
  double infinite = 0;
};

Tensor on_host(const std::vector<double>& values) { return to_host_tensor(Array::from(values)); }

// By Chernoff's bound, the total loss lies beyond either of these with a chance of at most `tail`.
std::pair<double, double> window_of(const std::vector<Losses>& all, double step, double tail) {
  std::vector<double> orders;
  for (int power = -12; power <= 12; ++power) orders.insert(orders.end(), {-std::exp2(power), std::exp2(power)});
  Tensor cumulants = on_host(orders) * 0;
  for (const Losses& losses : all) {
    const Tensor logarithms = on_host(losses.chances).log();
    const Tensor values = (logarithms.new_ones(logarithms.sizes()).cumsum(0) + (losses.first - 1)) * step;
    cumulants += losses.times * (on_host(orders).outer(values) + logarithms).logsumexp(1);
  }
  const Tensor bounds = ((cumulants - std::log(tail)) / on_host(orders)).view({-1, 2});
  return {bounds.select(1, 0).max().item<double>(), bounds.select(1, 1).min().item<double>()};
}

// The chances of the total loss, with losses that lie kPoints steps apart in one place.
Tensor composed(const std::vector<Losses>& all) {
  Tensor product;
  for (const Losses& losses : all) {
    std::vector<double> folded(kPoints);
    int64_t place = losses.first % kPoints + kPoints;
    for (const double chance : losses.chances) folded[place++ % kPoints] += chance;
    const Tensor transform = at::fft_rfft(on_host(folded)).pow(losses.times);
    product = product.defined() ? product * transform : transform;
  }
  return at::fft_irfft(product, kPoints).clamp_min(0);
}

double epsilon_one_way(const Releases& releases, bool removed, double delta) {
  const double tail = 1e-4 * delta;
  double widest = 0;
  for (const Release& release : releases) {
    const auto [low, high] = Mechanism{release, removed}.range();
    widest = std::max(widest, high - low);
  }
  // A coarse grid shows how wide the total is, and so how fine a grid it can have.
  std::vector<Losses> all;
  double step = widest / 2048;
  double highest = 0;
  for (int attempt = 0;; ++attempt) {
    all.clear();
    for (const Release& release : releases) all.emplace_back(Mechanism{release, removed}, step);
    const auto [low, high] = window_of(all, step, tail);
    highest = high;
    const double fitting = std::max(high - low, widest) / kPoints;
    if (step > fitting && (step < 2 * fitting || attempt > 4)) break;
    step = 1.25 * fitting;
  }

  const Array total = to_array(composed(all));
  double above = tail;    // the chance of a loss above the one at hand
  double discounted = 0;  // the same, with each weighted by e to the power of minus its distance
  for (const Losses& losses : all) above += losses.times * losses.infinite;
  if (above >= delta) return kInfinity;
  for (auto point = static_cast<int64_t>(std::ceil(highest / step)); point > 0; --point) {
    const double chance = total.values<double>()[point % kPoints];
    above += chance;
    discounted += chance;
    if (above - discounted * std::exp(-step) > delta)
      return static_cast<double>(point) * step + std::log((above - delta) / discounted);
    discounted *= std::exp(-step);
  }
  return 0;
}

}  // namespace

double epsilon_by_loss_distribution(const Releases& releases, double delta) {
  return std::max(epsilon_one_way(releases, true, delta), epsilon_one_way(releases, false, delta));
}

}  // namespace medley::privacy
