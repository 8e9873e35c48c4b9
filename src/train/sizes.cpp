#include "train/sizes.h"

#include "model/device.h"

namespace medley {

int64_t view_count(const TrainSettings& settings) {
  if (settings.objective != Objective::kRobust) return 1;
  return settings.robust.contrast == Contrast::kDcl ? 4 : 3;
}

// Large enough to spread the cost of reading the weights, and small enough in pixels to bound the activations.
int64_t inference_batch(const Shape& sample) {
  constexpr int64_t kMostSamples = 128;
  constexpr int64_t kMostValues = 400'000;
  constexpr int64_t kMoreOnGpu = 8;
  return std::clamp<int64_t>(kMostValues / count_of(sample), 1, kMostSamples) * (on_gpu() ? kMoreOnGpu : 1);
}

}  // namespace medley
