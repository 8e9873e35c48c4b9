#include "privacy/fixed_point.h"

#include <cmath>
#include <ranges>

namespace medley::privacy {
namespace {

constexpr double kWord = 0x1p64;

void negate(std::span<uint64_t> number) {
  bool carry = true;
  for (uint64_t& word : number) carry = __builtin_add_overflow(~word, carry ? 1U : 0U, &word);
}

}  // namespace

void FixedPointVector::append_zeros(FixedPoint format, int64_t count) {
  const size_t first = words_.size();
  words_.resize(first + count * format.words);
  runs_.push_back({format, first, words_.size()});
}

bool FixedPointVector::append(FixedPoint format, std::span<const double> values, int64_t terms) {
  append_zeros(format, std::ssize(values));
  const double scale = std::ldexp(1.0, format.fraction_bits);
  const double highest = std::pow(kWord, format.words - 1);
  const double largest = highest * 0x1p62 / static_cast<double>(terms);
  std::span<uint64_t> rest = std::span(words_).subspan(runs_.back().first);
  for (const double value : values) {
    const std::span<uint64_t> number = rest.first(format.words);
    rest = rest.subspan(format.words);
    double units = std::abs(value) * scale;
    if (!(units < largest)) return false;
    double place = highest;
    for (uint64_t& word : std::views::reverse(number)) {
      word = static_cast<uint64_t>(units / place);
      units -= static_cast<double>(word) * place;
      place /= kWord;
    }
    if (value < 0) negate(number);
  }
  return true;
}

std::span<const uint64_t> FixedPointVector::words_of(size_t run) const {
  return std::span(words_).subspan(runs_[run].first, runs_[run].end - runs_[run].first);
}

std::vector<double> FixedPointVector::values_of(size_t run) const {
  const auto& [format, first, end] = runs_[run];
  const double unit = std::ldexp(1.0, -format.fraction_bits);
  std::vector<double> values;
  std::vector<uint64_t> number;
  for (size_t at = first; at < end; at += format.words) {
    number.assign(&words_[at], &words_[at] + format.words);
    const bool negative = static_cast<int64_t>(number.back()) < 0;
    if (negative) negate(number);
    long double units = 0;
    for (const uint64_t word : std::views::reverse(number)) units = units * kWord + static_cast<long double>(word);
    values.push_back(static_cast<double>(negative ? -units : units) * unit);
  }
  return values;
}

void FixedPointVector::add(std::span<const uint64_t> others, bool plus) {
  // To subtract is to add the complement, and 1.
  const uint64_t flip = plus ? 0 : ~uint64_t{0};
  for (const auto& [format, first, end] : runs_) {
    if (format.words == 1) {
      for (size_t at = first; at < end; ++at) words_[at] += (others[at] ^ flip) - flip;
      continue;
    }
    for (size_t number = first; number < end; number += format.words) {
      bool carry = !plus;
      for (size_t at = number; at < number + format.words; ++at) {
        const bool wrapped = __builtin_add_overflow(words_[at], others[at] ^ flip, &words_[at]);
        carry = __builtin_add_overflow(words_[at], carry ? 1U : 0U, &words_[at]) || wrapped;
      }
    }
  }
}

}  // namespace medley::privacy
