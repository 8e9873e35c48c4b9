#include "core/memory/vector_ops.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/memory/vector_ops.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::vector_ops::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `work` with a tag and a position: for whole vectors, and then for the remaining values one by one.
template <class T, class Work>
HWY_INLINE void sweep(size_t count, const Work& work) {
  const hn::ScalableTag<T> whole;
  size_t i = 0;
  for (; i + hn::Lanes(whole) <= count; i += hn::Lanes(whole)) work(whole, i);
  for (; i < count; ++i) work(hn::CappedTag<T, 1>(), i);
}

bool all_finite(std::span<const float> values) {
  bool finite = true;
  sweep<float>(values.size(),
               [&](auto d, size_t i) HWY_ATTR { finite &= hn::AllTrue(d, hn::IsFinite(hn::LoadU(d, &values[i]))); });
  return finite;
}

void add_weighted(std::span<const float> values, double weight, double* total) {
  sweep<double>(values.size(), [=](auto d, size_t i) HWY_ATTR {
    const auto wide = hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), &values[i]));
    hn::StoreU(hn::MulAdd(hn::Set(d, weight), wide, hn::LoadU(d, total + i)), d, total + i);
  });
}

template <class D>
HWY_INLINE hn::Vec<D> slope_at(D d, const Descent& descent, hn::Vec<D> weight, size_t i) {
  hn::Vec<D> slope = hn::LoadU(d, descent.gradient + i);
  if (descent.decay != 0) slope = hn::MulAdd(hn::Set(d, descent.decay), weight, slope);
  if (descent.anchor == nullptr) return slope;
  return hn::MulAdd(hn::Set(d, descent.pull), hn::Sub(weight, hn::LoadU(d, descent.anchor + i)), slope);
}

void step_sgd(const Descent& descent, float rate, float momentum, float* mean) {
  sweep<float>(descent.weights.size(), [=](auto d, size_t i) HWY_ATTR {
    const auto weight = hn::LoadU(d, &descent.weights[i]);
    auto slope = slope_at(d, descent, weight, i);
    if (mean != nullptr) {
      slope = hn::MulAdd(hn::Set(d, momentum), hn::LoadU(d, mean + i), slope);
      hn::StoreU(slope, d, mean + i);
    }
    hn::StoreU(hn::NegMulAdd(hn::Set(d, rate), slope, weight), d, &descent.weights[i]);
  });
}

void step_adam(const Descent& descent, const Adam& adam, float* mean, float* square) {
  const auto to_mean = static_cast<float>(1 - adam.beta1);
  const auto kept = static_cast<float>(adam.beta2);
  const auto to_square = static_cast<float>(1 - adam.beta2);
  const auto epsilon = static_cast<float>(adam.epsilon);
  const auto unbiased = static_cast<float>(1 / std::sqrt(1 - std::pow(adam.beta2, adam.step)));
  const auto rate = static_cast<float>(adam.rate / (1 - std::pow(adam.beta1, adam.step)));
  sweep<float>(descent.weights.size(), [=](auto d, size_t i) HWY_ATTR {
    const auto weight = hn::LoadU(d, &descent.weights[i]);
    const auto slope = slope_at(d, descent, weight, i);
    const auto before = hn::LoadU(d, mean + i);
    const auto first = hn::MulAdd(hn::Set(d, to_mean), hn::Sub(slope, before), before);
    const auto second =
        hn::MulAdd(hn::Mul(hn::Set(d, to_square), slope), slope, hn::Mul(hn::Set(d, kept), hn::LoadU(d, square + i)));
    hn::StoreU(first, d, mean + i);
    hn::StoreU(second, d, square + i);
    const auto spread = hn::MulAdd(hn::Sqrt(second), hn::Set(d, unbiased), hn::Set(d, epsilon));
    hn::StoreU(hn::NegMulAdd(hn::Set(d, rate), hn::Div(first, spread), weight), d, &descent.weights[i]);
  });
}

}  // namespace
}  // namespace medley::vector_ops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::vector_ops {

HWY_EXPORT(all_finite);
HWY_EXPORT(add_weighted);
HWY_EXPORT(step_sgd);
HWY_EXPORT(step_adam);

bool all_finite(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(all_finite)(values); }

void add_weighted(std::span<const float> values, double weight, double* total) {
  HWY_DYNAMIC_DISPATCH(add_weighted)(values, weight, total);
}

void step_sgd(const Descent& descent, float rate, float momentum, float* mean) {
  HWY_DYNAMIC_DISPATCH(step_sgd)(descent, rate, momentum, mean);
}

void step_adam(const Descent& descent, const Adam& adam, float* mean, float* square) {
  HWY_DYNAMIC_DISPATCH(step_adam)(descent, adam, mean, square);
}

}  // namespace medley::vector_ops
#endif
