#include "methods/parts/shared_head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/one_hot.h>

#include "methods/parts/class_rows.h"
#include "methods/parts/own_head.h"

namespace medley {
namespace {

constexpr const char* kHeadStep = "train";
constexpr const char* kSharedHead = "shared_head";

}  // namespace

Schema head_schema(const Setup& setup) {
  return {weights(Graph::kHeadWeight, {setup.classes, setup.features}), weights(Graph::kHeadBias, {setup.classes})};
}

Tensors head_among(const Tensors& tensors) {
  return {{Graph::kHeadWeight, tensors.at(Graph::kHeadWeight)}, {Graph::kHeadBias, tensors.at(Graph::kHeadBias)}};
}

Tensor logits_of(const Tensors& head, const Tensor& features) {
  return head.at(Graph::kHeadBias).addmm(features, head.at(Graph::kHeadWeight).t());
}

Names head_predictor_names() { return {kSharedHead, OwnHeadClient::kOwnHead}; }

std::vector<Predictor> head_predictors(const Message& head, const Model& model) {
  const Rule shared{.kind = Rule::Kind::kHead, .weight = head[Graph::kHeadWeight], .bias = head[Graph::kHeadBias]};
  return {{.name = kSharedHead, .model = model, .decide = shared}, {.name = OwnHeadClient::kOwnHead, .model = model}};
}

double train_head(Tensors& head, const Tensor& features, const Tensor& targets, const HeadTraining& how,
                  Stream stream) {
  const int64_t pairs = features.size(0);
  const double energy = features.to(at::kDouble).square().sum().item<double>() + static_cast<double>(pairs);
  double loss = 0;
  for (int64_t epoch = 0; epoch < how.epochs; ++epoch) {
    for (const Tensor& rows : tensor_of(stream.permutation(pairs)).split(how.batch)) {
      const Tensor r = features.index_select(0, rows);
      const Tensor y = targets.index_select(0, rows);
      const Tensor log_p = logits_of(head, r).log_softmax(1);
      loss -= (y * log_p).sum().item<double>();

      double rate = how.rate;
      if (how.step == HeadStep::kMean) rate /= static_cast<double>(rows.size(0));
      if (how.step == HeadStep::kNormalised) rate /= energy;
      const Tensor error = log_p.exp() - y;  // the gradient of the summed loss at the logits
      head[Graph::kHeadWeight] = head[Graph::kHeadWeight] - rate * error.t().mm(r);
      head[Graph::kHeadBias] = head[Graph::kHeadBias] - rate * error.sum(0);
    }
  }
  return loss / static_cast<double>(pairs * how.epochs);
}

Protocol shared_head_protocol(const Setup& setup, Schema pairs) {
  const Schema head = head_schema(setup);
  return {.steps = {{.name = kHeadStep, .down = head, .up = individual(std::move(pairs)), .losses = {kCrossEntropy}}},
          .for_evaluation = head,
          .predictors = head_predictor_names()};
}

void SharedHeadServer::round(Round& round) {
  std::vector<Tensor> features;
  std::vector<Tensor> targets;
  const int64_t classes = head_[Graph::kHeadBias].size(0);
  for (const Reply& reply : round.gather(kHeadStep, round.cohort(), Message(head_))) {
    const Tensor& labels = reply.message["labels"];
    if (labels.size(0) == 0 || (!labels.is_floating_point() && !has_valid_labels(reply, classes, round))) continue;
    features.push_back(reply.message["features"]);
    targets.push_back(labels.is_floating_point() ? labels : at::one_hot(labels, classes).to(at::kFloat));
  }
  if (features.empty()) return;
  round.log("head_loss", train_head(head_, at::cat(features), at::cat(targets), how_, round.stream("head")));
}

Message SharedHeadClient::handle(const std::string& /*step*/, const Message& down, Context& context) {
  context.model().load(down.fields());
  context.train();
  return pairs(context);
}

std::vector<Predictor> SharedHeadClient::predictors(const Message& down, const Model& model) const {
  return head_predictors(down, model);
}

}  // namespace medley
