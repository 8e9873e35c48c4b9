// Prints the machine's float32 peak in GFLOP/s: a bare loop of fused multiply-adds on every core at once.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "core/threads/parallel.h"
#include "kernels/isa.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peak.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations done.
double multiply_and_add(int64_t steps) {
  constexpr int kChains = 12;  // enough independent sums to hide the latency
  const hn::ScalableTag<float> tag;
  const volatile float unknown = 0.5F;
  const auto factor = hn::Set(tag, unknown);
  hn::Vec<decltype(tag)> sums[kChains];
  for (auto& sum : sums) sum = hn::Set(tag, unknown);
  for (int64_t step = 0; step < steps; ++step) {
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  for (const auto& sum : sums) hwy::PreventElision(hn::ReduceSum(tag, sum));
  return 2.0 * kChains * static_cast<double>(hn::Lanes(tag)) * static_cast<double>(steps);
}

}  // namespace
}  // namespace medley::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley {
namespace {

HWY_EXPORT(multiply_and_add);

double measure_peak() {
  kernels::active_isa();
  const int cores = available_cores();
  double best = 0;
  for (int attempt = 0; attempt < 5; ++attempt) {
    std::vector<double> done(cores);
    const auto start = std::chrono::steady_clock::now();
    parallel_for(cores, cores, [&](size_t core) { done[core] = HWY_DYNAMIC_DISPATCH(multiply_and_add)(100'000'000); });
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, cores * done[0] / taken.count() / 1e9);
  }
  return best;
}

}  // namespace
}  // namespace medley

int main() { fmt::print("{:.1f}\n", medley::measure_peak()); }
#endif
