#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "medley/config.h"
#include "medley/random.h"
#include "model/tensor.h"

namespace medley::privacy {

/// Bytes that nobody can guess: ChaCha20, keyed by the system's entropy.
class Entropy {
 public:
  Entropy();
  explicit Entropy(const std::array<uint8_t, 32>& key);
  /// Keyed by the stream instead, if the config asks for a simulation that repeats.
  Entropy(const Config& config, Stream stream);

  void fill(std::span<uint8_t> bytes);
  /// float64 draws from N(0, 1).
  Tensor normal(const Shape& shape);

 private:
  std::array<uint8_t, 32> key_{};
  uint64_t draws_ = 0;
};

}  // namespace medley::privacy
