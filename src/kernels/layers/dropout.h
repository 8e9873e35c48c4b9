#pragma once

#include <array>
#include <cstdint>

#include "medley/random.h"

namespace medley::kernels {

/// Which values one dropout layer keeps in one forward pass. Each value's fate is a hash of its index in the batch, as
/// PyTorch lays it out, so a mask is the same on every executor and device and needs no generator's state.
class DropoutMask {
 public:
  /// `draws` is the forward pass's stream.
  DropoutMask(const Stream& draws, int node, double rate);

  /// Whether a value is kept. `index` is an int64_t or a tensor of them: the hash has 32 bits and its multipliers 31,
  /// so no product overflows.
  template <class Index>
  auto keeps(const Index& index, const auto& shift_right) const {
    constexpr int64_t kLow = 0xFFFF'FFFF;
    constexpr std::array<int64_t, 3> kMultipliers{0x21F0'AAAD, 0x735A'2D97, 0x045D'9F3B};
    Index x = index;
    for (size_t round = 0; round < kMultipliers.size(); ++round) {
      x = (x + keys_[round]) & kLow;
      x = ((x ^ shift_right(x, 16)) * kMultipliers[round]) & kLow;
    }
    return x >= threshold_;
  }

  /// What the kept values are multiplied by.
  float scale() const { return scale_; }

 private:
  std::array<int64_t, 3> keys_{};
  int64_t threshold_;
  float scale_;
};

}  // namespace medley::kernels
