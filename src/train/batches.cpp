#include "train/batches.h"

#include <mutex>
#include <numeric>

#include "core/threads/profile.h"
#include "core/threads/run_context.h"
#include "model/device.h"
#include "model/editing.h"
#include "task/task.h"
#include "train/feature_map.h"
#include "train/passes.h"
#include "train/sizes.h"

namespace medley {
namespace {

// A data set's samples and labels on the GPU. They are put there on first use, and stay for as long as it exists.
struct Resident {
  std::weak_ptr<const Dataset> data;
  Tensor samples;
  Tensor labels;
  Tensor scale;  // With `shift`, it turns pixels into inputs. Undefined for values that are inputs already.
  Tensor shift;
};

Resident resident(const std::shared_ptr<const Dataset>& data) {
  static auto& all = *new std::vector<Resident>;  // It is never destroyed, since CUDA may have ended by then.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::erase_if(all, [](const Resident& entry) { return entry.data.expired(); });
  const auto found = std::ranges::find(all, data, [](const Resident& entry) { return entry.data.lock(); });
  if (found != all.end()) return *found;

  Resident entry{.data = data, .samples = to_tensor(data->samples), .labels = tensor_of(data->labels)};
  if (data->samples.dtype() == DType::kUint8) {
    Shape by_channel(data->samples.shape().size() - 1, 1);
    by_channel[0] = -1;
    const Tensor deviation = tensor_of(data->scaling.deviation).view(by_channel);
    entry.scale = (1 / (kWhite * deviation)).to(at::kFloat);
    entry.shift = (-tensor_of(data->scaling.mean).view(by_channel) / deviation).to(at::kFloat);
  }
  wait_for_device();  // Other streams will read it.
  return all.emplace_back(std::move(entry));
}

Batch read_resident(const View& data, std::span<const int64_t> positions) {
  const Resident all = resident(ViewParts::dataset(data));
  const Tensor rows = tensor_of(ViewParts::rows(data.part(positions)));
  const Tensor samples = all.samples.index_select(0, rows);
  return {.inputs = all.scale.defined() ? all.shift.addcmul(samples, all.scale) : samples,
          .labels = all.labels.index_select(0, rows),
          .task = data.task()};
}

bool lie_in_same_memory(const Model& a, const Model& b) {
  return &a.graph() == &b.graph() && std::ranges::equal(a.tensors(), b.tensors(), [](const Tensor& x, const Tensor& y) {
    return x.const_data_ptr() == y.const_data_ptr();
  });
}

}  // namespace

Array room_for(const View& data, int64_t n) {
  Shape shape = data.sample_shape();
  shape.insert(shape.begin(), n);
  return {DType::kFloat32, shape};
}

Batch batch_of(const Array& inputs, const View& data, std::span<const int64_t> positions) {
  return {.inputs = to_tensor(inputs), .labels = task_for(data.task()).targets(data, positions), .task = data.task()};
}

Batch read_batch(const View& data, std::span<const int64_t> positions) {
  const profile::Scope scope(profile::Activity::kBatches);
  if (on_gpu() && data.task() == TaskKind::kClassification && !ViewParts::dataset(data)->on_disk)
    return read_resident(data, positions);
  const Array inputs = room_for(data, std::ssize(positions));
  data.read(positions, inputs.values<float>().data());
  return batch_of(inputs, data, positions);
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
  Inference().for_each_output(model, data, visit);
}

void Inference::for_each_output(const Model& model, const View& data,
                                const std::function<void(const Output&, const Tensor&)>& visit) {
  if (data.size() == 0) return;
  const FeatureMap* frozen = model.frozen_features();
  if (!pass_ || !model_ || !lie_in_same_memory(*model_, model)) {
    pass_.reset();  // Two need not take memory at once.
    model_ = model;
    pass_ = timed_begin(
        frozen == nullptr ? model
                          : part_of(model, frozen->model().graph().last() + 1, model.graph().last(), model.executor()),
        {});
  }
  const int64_t size = frozen == nullptr ? inference_batch(model.graph()) : inference_batch(Shape{frozen->width()});
  for (int64_t first = 0; first < data.size(); first += size) {
    check_stop();
    std::vector<int64_t> positions(std::min(size, data.size() - first));
    std::iota(positions.begin(), positions.end(), first);
    const Batch batch = frozen == nullptr ? read_batch(data, positions)
                                          : Batch{frozen->features(data, first, std::ssize(positions)),
                                                  task_for(data.task()).targets(data, positions)};
    visit(profile::timed(profile::Activity::kInference, [&] { return pass_->forward(batch.inputs); }), batch.labels);
  }
}

}  // namespace medley
