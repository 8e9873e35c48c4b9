#include "privacy/discrete_gaussian.h"

#include <cmath>

#include "core/quad.h"
#include "medley/errors.h"

namespace medley::privacy {
namespace {

// A discrete Gaussian of deviation 1,024, by inverting its distribution function, which is kept to 128 bits.
class BaseSampler {
 public:
  BaseSampler() {
    const Quad ratio = 1 - 0x1p-21;  // The chance of k goes as this to the power k².
    std::vector<Quad> weights{1};
    Quad total = 1;
    Quad fall = ratio;
    while (std::ssize(weights) <= kReach) {
      weights.push_back(weights.back() * fall);
      total += 2 * weights.back();
      fall *= ratio * ratio;
    }
    Quad below = 0;
    for (int64_t k = -kReach; k < kReach; ++k) {
      below += weights[std::abs(k)];
      bounds_.push_back(bits_of(below / total));
    }
    bounds_.push_back(bits_of(1));
    for (const Bits& bound : bounds_) leading_.push_back(bound[0]);
    for (uint32_t start = 0; start < guide_.size(); ++start)
      guide_[start] = static_cast<uint16_t>(std::ranges::lower_bound(leading_, start << 16U) - leading_.begin());
  }

  // 32 random bits nearly always decide, and the rest are drawn only when they do not.
  int64_t operator()(uint32_t word, Entropy& entropy) const {
    int64_t place = guide_[word >> 16U];
    while (leading_[place] < word) ++place;
    if (leading_[place] > word) return place - kReach;
    Bits bits{};
    entropy.fill({reinterpret_cast<uint8_t*>(bits.data()), sizeof bits});
    bits[0] = word;
    return std::ranges::lower_bound(bounds_, bits) - bounds_.begin() - kReach;
  }

 private:
  using Bits = std::array<uint32_t, 4>;
  static constexpr int64_t kReach = int64_t{12} * 1024;

  static Bits bits_of(Quad fraction) {
    Bits bits{};
    for (uint32_t& word : bits) {
      fraction *= 0x1p32;
      word = static_cast<uint32_t>(std::min<Quad>(fraction, 0x1p32 - 1));
      fraction -= word;
    }
    return bits;
  }

  std::vector<Bits> bounds_;
  std::vector<uint32_t> leading_;
  std::vector<uint16_t> guide_ = std::vector<uint16_t>(size_t{1} << 16U);
};

}  // namespace

// x + 512·y is a discrete Gaussian too, since x smooths over the gaps between multiples of 512 (Micciancio and Walter,
// 2017).
std::vector<int64_t> discrete_gaussian(int64_t count, Entropy& entropy) {
  constexpr int64_t kSpacing = 512;
  static const BaseSampler kBase;
  std::vector<uint32_t> words(3 * std::min<int64_t>(count, 4096));
  std::vector<int64_t> draws(count);
  size_t next = words.size();
  for (int64_t& draw : draws) {
    if (next == words.size()) {
      entropy.fill({reinterpret_cast<uint8_t*>(words.data()), words.size() * sizeof(uint32_t)});
      next = 0;
    }
    for (int level = 0; level < 3; ++level) draw = draw * kSpacing + kBase(words[next++], entropy);
  }
  return draws;
}

// Rounding to steps can move each value by one more, and the margin is for the rounding of the sum itself.
GaussianNoise::GaussianNoise(double noise, int64_t values, int64_t sharers)
    : step_(1.001 * noise / (kStepsInADeviation * std::sqrt(sharers) - noise * std::sqrt(values))) {
  if (!(step_ > 0) || !std::isfinite(step_))
    throw InputError("so small a privacy.epsilon would leave nothing of a sum of {} values. Raise it", values);
}

double GaussianNoise::deviation(int64_t sites) const { return step_ * kStepsInADeviation * std::sqrt(sites); }

Tensor GaussianNoise::in_steps(const Tensor& values, Entropy& entropy) const {
  constexpr double kMostSteps = 0x1p52;  // With its noise, that is still a whole float64.
  const Tensor steps =
      values.to(at::kDouble, false, true).div_(step_).nan_to_num_().clamp_(-kMostSteps, kMostSteps).round_();
  return steps.to(at::kLong).add_(tensor_of(discrete_gaussian(values.numel(), entropy)).view(values.sizes()));
}

}  // namespace medley::privacy
