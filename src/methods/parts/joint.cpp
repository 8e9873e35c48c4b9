#include "methods/parts/joint.h"

#include "train/passes.h"

namespace medley {

Model linear_layer(const std::string& name, int64_t inputs, const layer::Linear& linear, const Stream& stream) {
  const auto graph = std::make_shared<Graph>(name, Shape{inputs});
  graph->add(name, linear);
  return {graph, Executor::kTorch, stream};
}

Output original_view(const Output& output, const Batch& batch) {
  const int64_t n = batch.labels.size(0);
  if (output.logits.size(0) == n) return output;
  return {.features = output.features.narrow(0, 0, n), .logits = output.logits.narrow(0, 0, n)};
}

JointTraining::JointTraining(Context& context) : context_(context), settings_(context.settings()) {}

TrainSettings JointTraining::settings_for(const Overrides& overrides) const {
  TrainSettings own = settings_;
  own.rate = overrides.rate.value_or(own.rate);
  own.end_node = overrides.end_node;
  own.watched = true;
  return own;
}

JointTraining::Forward JointTraining::add(const Model& model, const Overrides& overrides) {
  const Stream stream = context_.stream("joint").fork(std::ssize(trainers_) + 1);
  return std::bind_front(&Trainer::forward,
                         &trainers_.emplace_back(model, settings_for(overrides), stream, overrides.clip));
}

JointTraining::Forward JointTraining::add_downstream(const Model& model, const Overrides& overrides) {
  return std::bind_front(&Trainer::forward,
                         &trainers_.emplace_back(model, settings_for(overrides), std::nullopt, overrides.clip));
}

void JointTraining::run(const View& data, const std::function<std::vector<Term>(const Batch&)>& terms_of) {
  context_.report(for_each_batch(data, settings_, context_.stream("shuffle"), [&](const Batch& batch) {
    std::vector<Term> terms = terms_of(batch);
    const Tensor loss = total_of(terms);
    if (!may_step_on(loss)) return terms;
    const profile::Scope scope(profile::Activity::kBackward);
    loss.backward();
    for (Trainer& trainer : trainers_) trainer.descend();
    return terms;
  }));
}

}  // namespace medley
