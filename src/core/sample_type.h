#pragma once

#include <cstdint>

#include "core/array.h"

namespace medley {

enum class Modality : uint8_t {
  kImage,   ///< [channels, height, width]
  kTable,   ///< [columns]
  kSensor,  ///< [channels, 1, time]
  kText,    ///< [length] token ids as float32: a start token, the words, and then zeros
};

/// What a network must know of its input.
struct SampleType {
  Modality modality = Modality::kImage;
  Shape shape;
  int64_t vocabulary = 0;  ///< Of text: the number of token ids.

  bool operator==(const SampleType&) const = default;
};

}  // namespace medley
