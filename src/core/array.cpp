#include "core/array.h"

#include <sys/mman.h>

#include <array>
#include <cmath>
#include <limits>
#include <new>

#include "core/error.h"

namespace medley {
namespace {

// Large arrays are mostly weights, which every training step sweeps twice. Huge pages spare those sweeps a miss in the
// address cache every 4 KiB, and a mapping of its own gives the memory back to the system when the array goes.
std::shared_ptr<std::byte> allocate_large(size_t bytes) {
  void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  ::madvise(data, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(data), [bytes](std::byte* start) { ::munmap(start, bytes); }};
}

std::shared_ptr<std::byte> allocate(int64_t bytes) {
  constexpr int64_t kHugePage = int64_t{2} << 20U;
  static constexpr std::align_val_t kAlignment{64};
  if (bytes >= kHugePage) return allocate_large(bytes);
  return {static_cast<std::byte*>(::operator new(bytes, kAlignment)),
          [](std::byte* data) { ::operator delete(data, kAlignment); }};
}

template <class T>
bool finite(std::span<T> values) {
  int64_t bad = 0;  // Counting, with no early exit, lets the loop be vectorised.
  for (const T value : values) bad += std::isfinite(value) ? 0 : 1;
  return bad == 0;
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
  if (dtype_ == DType::kFloat32) return finite(values<float>());
  return dtype_ != DType::kFloat64 || finite(values<double>());
}

std::string Array::describe() const { return fmt::format("{}{}", name_of(dtype_), shape_); }

void Array::require(DType dtype) const {
  if (dtype != dtype_) throw RunError("an array of {} was read as {}", describe(), name_of(dtype));
}

}  // namespace medley
