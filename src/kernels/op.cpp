#include "kernels/op.h"

#include "kernels/layers/elementwise.h"
#include "kernels/layers/normaliser.h"

namespace medley::kernels {

void Slot::apply(const float* finished) const {
  if (!learns) return;
  if (fused()) {
    add_scaled(finished, -rate, value, count);
  } else {
    std::copy_n(finished, count, gradient);
  }
}

const float* Flow::read(size_t input, int64_t at, int64_t count, Scratch& room) const {
  if (pending[input] == nullptr) return in[input] + at;
  float* normalised = room.reserve(count);
  pending[input]->apply(in[input] + at, normalised, count);
  return normalised;
}

}  // namespace medley::kernels
