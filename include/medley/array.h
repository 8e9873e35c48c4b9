// Arrays of numbers, and the schemas that say which arrays a message holds.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace medley {

enum class DType : uint8_t { kBool, kUint8, kInt64, kFloat32, kFloat64 };

/// "float32" and so on.
std::string_view name_of(DType dtype);
int64_t bytes_per_value(DType dtype);

template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::kUint8;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::kInt64;
  } else if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else {
    static_assert(std::is_same_v<T, double>);
    return DType::kFloat64;
  }
}

using Shape = std::vector<int64_t>;

/// The product of the sides. It saturates instead of overflowing, so a size claimed by a file can be held to a limit.
int64_t count_of(const Shape& shape);

/// A typed block of numbers in row-major order. Copies share their memory.
class Array {
 public:
  Array() = default;
  /// New memory, aligned for vector code and not initialised.
  Array(DType dtype, Shape shape);
  /// A view of memory that `data` keeps alive.
  Array(DType dtype, Shape shape, std::shared_ptr<std::byte> data);

  /// A one-dimensional copy of `values`.
  template <class T>
  static Array from(const std::vector<T>& values) {
    Array array(dtype_of<T>(), {std::ssize(values)});
    std::ranges::copy(values, array.values<T>().begin());
    return array;
  }

  /// The same in a shape, which must have as many values.
  template <class T>
  static Array from(const std::vector<T>& values, Shape shape) {
    return from(values).reshaped(std::move(shape));
  }

  /// The same memory in a shape with as many values. Throws InputError for any other.
  Array reshaped(Shape shape) const;

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t count() const { return count_of(shape_); }
  std::span<std::byte> bytes() const { return {data_.get(), static_cast<size_t>(count() * bytes_per_value(dtype_))}; }

  /// The numbers. Throws if T is not their type.
  template <class T>
  std::span<T> values() const {
    require(dtype_of<T>());
    return {reinterpret_cast<T*>(data_.get()), static_cast<size_t>(count())};
  }

  bool all_finite() const;
  /// "float32[10, 512]".
  std::string describe() const;

 private:
  void require(DType dtype) const;

  DType dtype_ = DType::kFloat32;
  Shape shape_{0};
  std::shared_ptr<std::byte> data_;
};

using Arrays = std::map<std::string, Array>;

/// What a field tells its receiver, in the terms that a site would use to allow or forbid it.
enum class Content : uint8_t {
  kWeights,
  kPrototypes,
  kRepresentations,
  kPredictions,
  kImages,
  kLabels,
  kCounts,
  kMetrics,
  kStatistics  ///< Sums over rows that are meant to be exact, such as a Gram matrix or a gradient.
};

std::string_view name_of(Content content);

/// One side of a field: a fixed size, or with up_to() a bound.
struct Extent {
  Extent(int64_t fixed) : size(fixed) {}  // NOLINT(google-explicit-constructor): shapes read as {classes, features}

  int64_t size;
  bool bounded = false;
};

/// A side of any size from 0 to `most`. All such sides of one message must be equal: they count its rows.
Extent up_to(int64_t most);

struct Field {
  std::string name;
  Content content;
  DType dtype;
  std::vector<Extent> shape;
  std::string architecture;  ///< If not empty, only clients of this architecture send or get the field.

  /// "float32[≤10, 512]".
  std::string describe() const;
  Shape largest_shape() const;
  int64_t most_scalars() const;
};

/// Everything that a message holds.
using Schema = std::vector<Field>;

}  // namespace medley
