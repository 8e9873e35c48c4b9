// Work on all of a model's values that passes over memory once, in vector code for each instruction set. Nothing need
// be aligned, and the results do not depend on where the values lie.
#pragma once

#include <cstdint>
#include <span>

namespace medley::vector_ops {

bool all_finite(std::span<const float> values);

/// total += weight · values, in float64.
void add_weighted(std::span<const float> values, double weight, double* total);

/// One tensor in an optimiser's step. Its slope is gradient + decay · weight + pull · (weight − anchor).
struct Descent {
  std::span<float> weights;
  const float* gradient = nullptr;
  float decay = 0;
  float pull = 0;
  const float* anchor = nullptr;  ///< Null if there is no pull.
};

/// mean = momentum · mean + slope, and weight −= rate · mean. With a null `mean`, weight −= rate · slope.
void step_sgd(const Descent& descent, float rate, float momentum, float* mean);

struct Adam {
  double rate;
  double beta1;
  double beta2;
  double epsilon;
  int64_t step;  ///< From 1.
};

/// `mean` and `square` are the running means of the slope and of its square.
void step_adam(const Descent& descent, const Adam& adam, float* mean, float* square);

}  // namespace medley::vector_ops
