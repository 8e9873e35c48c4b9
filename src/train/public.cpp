#include "train/public.h"

#include <ATen/ops/cat.h>

#include "core/threads/run_context.h"
#include "image/views.h"
#include "train/passes.h"

namespace medley {

PublicPass::PublicPass(const View& data, const TrainSettings& settings, const Stream& stream, bool augment)
    : data_(data),
      stream_(stream),
      augment_(augment),
      order_(stream.fork("order").permutation(data.size())),
      starts_{0} {
  for (const int64_t size : batch_sizes(data.size(), settings.batch, settings.drop_last))
    starts_.push_back(starts_.back() + size);
}

Tensor PublicPass::positions(int64_t batch) const {
  return tensor_of(std::vector(span_of(batch).begin(), span_of(batch).end()));
}

Tensor PublicPass::inputs(int64_t batch, const std::function<Image(const Image&)>& change) const {
  check_stop();
  if (!augment_ && !change) return read_batch(data_, span_of(batch)).inputs;
  const profile::Scope scope(profile::Activity::kBatches);
  Stream draws = stream_.fork(batch);
  const Array inputs = room_for(data_, size(batch));
  float* out = inputs.values<float>().data();
  for (const int64_t position : span_of(batch)) {
    Image image = data_.image(position);
    if (augment_) image = public_view(image, draws);
    if (change) image = change(image);
    data_.scale(image, out);
    out += image.size();
  }
  return to_tensor(inputs);
}

Student::Student(const Model& model, const Stream& stream)
    : pass_(timed_begin(model.with_spare_statistics(), {.training = true, .end = 0, .stream = stream})) {}

Student::Student(const Model& model, const TrainSettings& settings, Tensors& memory, const Stream& stream)
    : optimizer_(std::make_unique<Optimizer>(model, settings, memory)),
      pass_(timed_begin(model.with_spare_statistics(), optimizer_->phase(stream))) {}

Tensor Student::logits(const Tensor& inputs) { return timed_forward(*pass_, inputs).logits.detach(); }

Tensor Student::learn(const Tensor& inputs, double weight, const std::function<Tensor(const Tensor&)>& loss) {
  const profile::Scope scope(profile::Activity::kLoss);
  const Tensor value = loss(timed_forward(*pass_, inputs).logits);
  if (weight != 0 && may_step_on(value)) optimizer_->step(timed_backward(*pass_, weight * value));
  profile::note_step();
  return value.detach().to(at::kDouble);
}

Tensor logits_for(const Model& model, const View& data) {
  std::vector<Tensor> logits;
  for_each_output(model, data,
                  [&](const Output& output, const Tensor& /*labels*/) { logits.push_back(output.logits); });
  return at::cat(logits);
}

double fit_public(const Model& model, const View& data, const Tensor& targets, const TrainSettings& settings,
                  const Stream& stream, double weight,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& loss) {
  const PublicPass pass(data, settings, stream, false);
  Tensors memory;
  Student student(model, settings, memory, stream);
  Tensor sum = zeros({}, DType::kFloat64);
  for (int64_t batch = 0; batch < pass.batches(); ++batch) {
    sum += student.learn(pass.inputs(batch), weight, [&](const Tensor& logits) {
      return loss(logits, targets.index_select(0, pass.positions(batch)));
    });
  }
  return sum.item<double>() / static_cast<double>(pass.batches());
}

}  // namespace medley
