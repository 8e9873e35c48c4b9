#include "medley/random.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

namespace medley {
namespace {

// One step of SplitMix64, used as a hash.
uint64_t mix(uint64_t x) {
  x += 0x9E3779B97F4A7C15U;
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31U);
}

uint64_t absorb(uint64_t key, int64_t number) { return mix(mix(key) ^ static_cast<uint64_t>(number)); }

uint64_t absorb(uint64_t key, std::string_view text) {
  key = absorb(key, std::ssize(text));
  for (const char c : text) key = absorb(key, int64_t{static_cast<unsigned char>(c)});
  return key;
}

}  // namespace

Stream::Stream(int64_t seed, int party, int round, std::string_view purpose)
    : Stream(absorb(absorb(absorb(absorb(0, seed), party), round), purpose)) {}

Stream::Stream(uint64_t key) : key_(key) {
  for (uint64_t& word : state_) word = key = mix(key);
}

Stream Stream::fork(std::string_view purpose) const { return Stream(absorb(key_, purpose)); }

Stream Stream::fork(int64_t number) const { return Stream(absorb(key_, number)); }

// xoshiro256** (Blackman and Vigna).
uint64_t Stream::bits() {
  auto& [a, b, c, d] = state_;
  const uint64_t result = std::rotl(b * 5, 7) * 9;
  const uint64_t shifted = b << 17U;
  c ^= a;
  d ^= b;
  b ^= c;
  a ^= d;
  c ^= shifted;
  d = std::rotl(d, 45);
  return result;
}

int64_t Stream::below(int64_t bound) {
  const auto range = static_cast<uint64_t>(bound);
  const uint64_t surplus = -range % range;  // 2^64 mod range: the draws that would favour small results
  uint64_t draw = bits();
  while (draw < surplus) draw = bits();
  return static_cast<int64_t>(draw % range);
}

double Stream::uniform() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }

double Stream::exponential() { return -std::log1p(-uniform()); }

double Stream::normal() {
  const double radius = std::sqrt(2 * exponential());
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

// Marsaglia and Tsang's method. It returns the logarithm because draws of a small shape underflow.
double Stream::log_gamma_draw(double shape) {
  const double boost = shape < 1 ? -exponential() / shape : 0;
  const double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
  while (true) {
    const double x = normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && -exponential() < x * x / 2 + d * (1 - v + std::log(v))) return std::log(d * v) + boost;
  }
}

std::vector<double> Stream::dirichlet(double alpha, size_t size) {
  std::vector<double> shares(size);
  for (double& share : shares) share = log_gamma_draw(alpha);
  const double top = std::ranges::max(shares);
  double total = 0;
  for (double& share : shares) total += share = std::exp(share - top);
  for (double& share : shares) share /= total;
  return shares;
}

std::vector<int64_t> Stream::permutation(int64_t size) {
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  shuffle(order);
  return order;
}

}  // namespace medley
