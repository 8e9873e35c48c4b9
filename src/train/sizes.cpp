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

int64_t inference_batch(const Graph& graph) {
  const auto resizes = [](const Node& node) {
    return node.frozen && std::holds_alternative<layer::Resize>(node.layer);
  };
  const auto resized = std::ranges::find_if(graph.nodes(), resizes);
  const int64_t usual = inference_batch(graph.nodes().front().shape);
  return resized == graph.nodes().end() ? usual : std::min(usual, inference_batch(resized->shape));
}

}  // namespace medley
