#pragma once

#include <algorithm>
#include <cstdint>

#include "core/array.h"

namespace medley::kernels {

/// Aligned floats that are kept between steps. A kernel may read one vector past the end, and write back what it read.
class Buffer {
 public:
  /// Makes room for `count` floats. New memory is zeroed, and the old contents are not carried over.
  float* reserve(int64_t count) {
    constexpr int64_t kSlack = 16;
    if (memory_.count() < count + kSlack) {
      memory_ = Array(DType::kFloat32, {count + kSlack});
      data_ = memory_.values<float>().data();
      std::fill_n(data_, count + kSlack, 0.0F);
    }
    return data_;
  }

  float* data() const { return data_; }

 private:
  Array memory_;
  float* data_ = nullptr;
};

}  // namespace medley::kernels
