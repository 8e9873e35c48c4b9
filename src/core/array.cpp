#include "medley/array.h"

#include <array>
#include <cmath>
#include <limits>
#include <new>
#include <utility>

#include "core/memory/huge_pages.h"
#include "core/memory/vector_ops.h"
#include "medley/errors.h"

namespace medley {
namespace {

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  static constexpr std::align_val_t kAlignment{64};
  if (std::cmp_greater_equal(bytes, kHugePage)) return allocate_pages(bytes);
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* data) { ::operator delete(data, kAlignment); }};
}

}  // namespace

std::string_view name_of(DType dtype) {
  constexpr std::array kNames{"bool", "uint8", "int64", "float32", "float64"};
  return kNames[static_cast<size_t>(dtype)];
}

int64_t bytes_per_value(DType dtype) {
  constexpr std::array kSizes{1, 1, 8, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

int64_t count_of(const Shape& shape) {
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max() / 16;  // leaves room to multiply by a value's size
  int64_t count = 1;
  for (const int64_t side : shape) {
    if (__builtin_mul_overflow(count, side, &count) || count > kMost) count = kMost;
  }
  return count;
}

Array::Array(DType dtype, Shape shape)
    : dtype_(dtype), shape_(std::move(shape)), data_(allocate(count() * bytes_per_value(dtype))) {}

Array::Array(DType dtype, Shape shape, std::shared_ptr<std::byte> data)
    : dtype_(dtype), shape_(std::move(shape)), data_(std::move(data)) {}

bool Array::all_finite() const {
  if (dtype_ == DType::kFloat32) return vector_ops::all_finite(values<float>());
  return dtype_ != DType::kFloat64 ||
         std::ranges::all_of(values<double>(), [](double value) { return std::isfinite(value); });
}

std::string Array::describe() const { return fmt::format("{}{}", name_of(dtype_), shape_); }

void Array::require(DType dtype) const {
  if (dtype != dtype_) throw RunError("an array of {} was read as {}", describe(), name_of(dtype));
}

Array Array::reshaped(Shape shape) const {
  if (count_of(shape) != count()) throw InputError("{} values cannot have the shape {}", count(), shape);
  return {dtype_, std::move(shape), data_};
}

}  // namespace medley
