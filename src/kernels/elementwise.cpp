#include "kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

// Plain loops, which the compiler vectorises once for each instruction set.

void relu(const float* in, float* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) out[i] = in[i] < 0 ? 0 : in[i];
}

void relu_backward(const float* out, const float* out_gradient, float* in_gradient, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const float gradient = out_gradient[i];
    in_gradient[i] = out[i] == 0 ? 0 : gradient;
  }
}

void add_scaled(const float* from, float scale, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += scale * from[i];
}

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(relu);
HWY_EXPORT(relu_backward);
HWY_EXPORT(add_scaled);

void relu(const float* in, float* out, int64_t count) { HWY_DYNAMIC_DISPATCH(relu)(in, out, count); }

void relu_backward(const float* out, const float* out_gradient, float* in_gradient, int64_t count) {
  HWY_DYNAMIC_DISPATCH(relu_backward)(out, out_gradient, in_gradient, count);
}

void add_scaled(const float* from, float scale, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(from, scale, to, count);
}

}  // namespace medley::kernels
#endif
