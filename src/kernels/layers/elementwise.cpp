#include "kernels/layers/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layers/elementwise.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

void relu(const float* in, float* out, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const Vector value = load_up_to(in + at, count - at);
    store_up_to(hn::IfThenZeroElse(hn::Lt(value, hn::Zero(Tag())), value), out + at, count - at);
  }
}

void relu_backward(const float* out, const float* out_gradient, float* in_gradient, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto stopped = hn::Eq(load_up_to(out + at, count - at), hn::Zero(Tag()));
    store_up_to(hn::IfThenZeroElse(stopped, load_up_to(out_gradient + at, count - at)), in_gradient + at, count - at);
  }
}

void add(const float* first, const float* second, float* sum, int64_t count) {
  for (int64_t i = 0; i < count; ++i) sum[i] = first[i] + second[i];
}

void add_scaled(const float* from, float scale, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

void add_to_rows(const float* row, int64_t width, float* to, int64_t count) {
  for (int64_t at = 0; at < count; at += width) add_scaled(row, 1, to + at, width);
}

void sum_rows(const float* from, int64_t count, float* sums, int64_t width) {
  for (int64_t at = 0; at < count; at += width) add_scaled(from + at, 1, sums, width);
}

void copy_block(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i, from += from_stride, to += to_stride) {
    int64_t j = 0;
    for (; j + kLanes <= columns; j += kLanes) hn::StoreU(hn::LoadU(Tag(), from + j), Tag(), to + j);
    if (j < columns) store_up_to(load_up_to(from + j, columns - j), to + j, columns - j);
  }
}

HWY_INLINE void transpose_4_by_4(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  const hn::Full128<float> four;
  const auto row = [&](int64_t i) HWY_ATTR { return hn::LoadU(four, from + i * from_stride); };
  const auto left_top = hn::InterleaveLower(four, row(0), row(1));
  const auto left_bottom = hn::InterleaveLower(four, row(2), row(3));
  const auto right_top = hn::InterleaveUpper(four, row(0), row(1));
  const auto right_bottom = hn::InterleaveUpper(four, row(2), row(3));
  hn::StoreU(hn::ConcatLowerLower(four, left_bottom, left_top), four, to);
  hn::StoreU(hn::ConcatUpperUpper(four, left_bottom, left_top), four, to + to_stride);
  hn::StoreU(hn::ConcatLowerLower(four, right_bottom, right_top), four, to + 2 * to_stride);
  hn::StoreU(hn::ConcatUpperUpper(four, right_bottom, right_top), four, to + 3 * to_stride);
}

// It takes a cache line's worth of rows at a time. The last blocks may overlap those before them.
void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  if (rows < 4 || columns < 4) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = 0; i < rows; ++i) to[j * to_stride + i] = from[i * from_stride + j];
    }
    return;
  }
  for (int64_t first = 0; first < rows; first += kLine) {
    for (int64_t column = 0; column < columns; column += 4) {
      const int64_t j = std::min(column, columns - 4);
      for (int64_t row = first; row < std::min(first + kLine, rows); row += 4) {
        const int64_t i = std::min(row, rows - 4);
        transpose_4_by_4(from + i * from_stride + j, from_stride, to + j * to_stride + i, to_stride);
      }
    }
  }
}

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(relu);
HWY_EXPORT(relu_backward);
HWY_EXPORT(add);
HWY_EXPORT(add_scaled);
HWY_EXPORT(add_to_rows);
HWY_EXPORT(sum_rows);
HWY_EXPORT(copy_block);
HWY_EXPORT(transpose);

void relu(const float* in, float* out, int64_t count) { HWY_DYNAMIC_DISPATCH(relu)(in, out, count); }

void relu_backward(const float* out, const float* out_gradient, float* in_gradient, int64_t count) {
  HWY_DYNAMIC_DISPATCH(relu_backward)(out, out_gradient, in_gradient, count);
}

void add(const float* first, const float* second, float* sum, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add)(first, second, sum, count);
}

void add_scaled(const float* from, float scale, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(from, scale, to, count);
}

void add_to_rows(const float* row, int64_t width, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_to_rows)(row, width, to, count);
}

void sum_rows(const float* from, int64_t count, float* sums, int64_t width) {
  HWY_DYNAMIC_DISPATCH(sum_rows)(from, count, sums, width);
}

void copy_block(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_block)(from, from_stride, to, to_stride, rows, columns);
}

void transpose(const float* from, int64_t from_stride, float* to, int64_t to_stride, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose)(from, from_stride, to, to_stride, rows, columns);
}

}  // namespace medley::kernels
#endif
