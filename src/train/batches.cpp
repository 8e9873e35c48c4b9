#include "train/batches.h"

#include <numeric>

#include "core/stop.h"

namespace medley {
namespace {

// Large enough to spread the cost of reading the weights, and small enough in pixels to bound the activations.
int64_t inference_batch(const View& data) {
  constexpr int64_t kMostSamples = 120;
  constexpr int64_t kMostValues = 400'000;
  return std::clamp<int64_t>(kMostValues / count_of(data.sample_shape()), 1, kMostSamples);
}

}  // namespace

Array room_for(const View& data, int64_t n) {
  Shape shape = data.sample_shape();
  shape.insert(shape.begin(), n);
  return {DType::kFloat32, shape};
}

Tensor labels_at(const View& data, std::span<const int64_t> positions) {
  const Array labels(DType::kInt64, {std::ssize(positions)});
  std::ranges::transform(positions, labels.values<int64_t>().begin(), [&](int64_t at) { return data.label(at); });
  return to_tensor(labels);
}

Batch read_batch(const View& data, std::span<const int64_t> positions) {
  const Array inputs = room_for(data, std::ssize(positions));
  data.read(positions, inputs.values<float>().data());
  return {.inputs = to_tensor(inputs), .labels = labels_at(data, positions)};
}

std::vector<int64_t> batch_sizes(int64_t samples, int64_t batch, bool drop_last) {
  std::vector<int64_t> sizes(samples / batch, batch);
  const int64_t rest = drop_last && !sizes.empty() ? 0 : samples % batch;
  if (rest == 1 && !sizes.empty()) {
    ++sizes.back();
  } else if (rest > 0) {
    sizes.push_back(rest);
  }
  return sizes;
}

void for_each_output(const Model& model, const View& data,
                     const std::function<void(const Output&, const Tensor&)>& visit) {
  if (data.size() == 0) return;
  const std::unique_ptr<Pass> pass = model.begin({});
  const int64_t size = inference_batch(data);
  for (int64_t first = 0; first < data.size(); first += size) {
    check_stop();
    std::vector<int64_t> positions(std::min(size, data.size() - first));
    std::iota(positions.begin(), positions.end(), first);
    const Batch batch = read_batch(data, positions);
    visit(pass->forward(batch.inputs), batch.labels);
  }
}

}  // namespace medley
