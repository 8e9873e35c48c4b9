#include "methods/joint.h"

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

JointTraining::JointTraining(const Setup& setup, Context& context)
    : context_(context), settings_(TrainSettings::from(setup.config, context.client())) {}

JointTraining::Learner& JointTraining::enrol(const Model& model, const Manner& manner) {
  TrainSettings own = settings_;
  own.rate = manner.rate.value_or(own.rate);
  own.end_node = manner.end_node;
  return learners_.emplace_back(model, own, manner.clip);
}

JointTraining::Forward JointTraining::add(const Model& model, const Manner& manner) {
  Learner& learner = enrol(model, manner);
  Phase phase = learner.optimizer.phase(context_.stream("joint").fork(std::ssize(learners_)));
  if (manner.clip) phase.fused_rate.reset();
  learner.pass = timed_begin(model, phase);
  return [&learner](const Tensor& inputs) { return timed_forward(*learner.pass, inputs); };
}

JointTraining::Forward JointTraining::add_downstream(const Model& model, const Manner& manner) {
  Learner& learner = enrol(model, manner);
  learner.leaves = leaves_of(model);
  return [&learner, model](const Tensor& inputs) { return model.apply(learner.leaves, inputs, {.training = true}); };
}

void JointTraining::Learner::step() {
  std::vector<Tensor> gradients = pass ? pass->propagate() : std::vector<Tensor>();
  for (const Tensor& leaf : leaves) gradients.push_back(std::exchange(leaf.mutable_grad(), Tensor()));
  if (clip) clip_gradients(gradients, *clip);
  optimizer.step(gradients);
}

void JointTraining::run(const View& data, const std::function<std::vector<Term>(const Batch&)>& terms_of) {
  context_.report(for_each_batch(data, settings_, context_.stream("shuffle"), [&](const Batch& batch) {
    std::vector<Term> terms = terms_of(batch);
    const Tensor loss = total_of(terms);
    if (!may_step_on(loss)) return terms;
    const profile::Scope scope(profile::Activity::kBackward);
    loss.backward();
    for (Learner& learner : learners_) learner.step();
    return terms;
  }));
}

std::vector<Tensor> leaves_of(const Model& model) {
  std::vector<Tensor> leaves;
  for (const Parameter& parameter : model.graph().parameters()) {
    leaves.push_back(model.tensors()[leaves.size()].detach().requires_grad_(parameter.trained));
  }
  return leaves;
}

}  // namespace medley
