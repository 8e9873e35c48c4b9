#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/array.h"

namespace medley::kernels {

/// Aligned floats that are kept between steps. A kernel may read one vector past the end, and write back what it read.
class Buffer {
 public:
  /// Makes room for `count` floats. New memory is zeroed, and the old contents are not carried over.
  float* reserve(int64_t count) {
    if (capacity() < count) {
      memory_ = Array(DType::kFloat32, {count + kSlack});
      data_ = memory_.values<float>().data();
      std::fill_n(data_, count + kSlack, 0.0F);
    }
    return data_;
  }

  float* data() const { return data_; }
  int64_t capacity() const { return memory_.count() - kSlack; }

 private:
  static constexpr int64_t kSlack = 16;

  Array memory_;
  float* data_ = nullptr;
};

/// Buffers that are free for now. Reusing them keeps memory small and in the caches.
class BufferPool {
 public:
  /// The smallest free buffer with room for `count` floats, or else the largest, grown.
  Buffer take(int64_t count) {
    Buffer buffer;
    if (!free_.empty()) {
      const auto found = std::min(std::ranges::lower_bound(free_, count, {}, &Buffer::capacity), free_.end() - 1);
      buffer = std::move(*found);
      free_.erase(found);
    }
    buffer.reserve(count);
    return buffer;
  }

  /// Takes a buffer's memory, if it has any, and leaves it empty.
  void give(Buffer& buffer) {
    if (buffer.data() == nullptr) return;
    const auto place = std::ranges::lower_bound(free_, buffer.capacity(), {}, &Buffer::capacity);
    free_.insert(place, std::exchange(buffer, {}));
  }

 private:
  std::vector<Buffer> free_;  // by capacity
};

}  // namespace medley::kernels
