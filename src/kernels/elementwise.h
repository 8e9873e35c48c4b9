#pragma once

#include <cstdint>

namespace medley::kernels {

/// out = max(in, 0), keeping NaN so that divergence stays visible. `out` may be `in`.
void relu(const float* in, float* out, int64_t count);

/// in_gradient = out_gradient where `out` is not 0, else 0. The two gradients may be one.
void relu_backward(const float* out, const float* out_gradient, float* in_gradient, int64_t count);

/// to += scale · from.
void add_scaled(const float* from, float scale, float* to, int64_t count);

}  // namespace medley::kernels
