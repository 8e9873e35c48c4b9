// Numbers as whole multiples of a unit, which add up exactly and can be hidden by adding a random number of their
// width.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace medley::privacy {

/// A signed number of several 64-bit words, the lowest first, in two's complement.
struct FixedPoint {
  int64_t words = 1;
  int fraction_bits = 24;
};

/// Runs of such numbers, one after another.
class FixedPointVector {
 public:
  /// Adds a run of `count` zeros.
  void append_zeros(FixedPoint format, int64_t count);
  /// Adds a run of these values, rounded towards 0. Returns false if one is not finite, or so large that a sum of
  /// `terms` of its size would wrap around.
  bool append(FixedPoint format, std::span<const double> values, int64_t terms);

  size_t size() const { return words_.size(); }
  std::span<const uint64_t> words_of(size_t run) const;
  std::vector<double> values_of(size_t run) const;

  /// Adds or subtracts the numbers that `others` has in the same places. Each wraps around by itself.
  void add(std::span<const uint64_t> others, bool plus = true);

 private:
  struct Run {
    FixedPoint format;
    size_t first;
    size_t end;
  };

  std::vector<Run> runs_;
  std::vector<uint64_t> words_;
};

}  // namespace medley::privacy
