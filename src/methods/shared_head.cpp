#include "methods/shared_head.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/one_hot.h>

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kSharedHead = "shared_head";
constexpr const char* kOwnHead = "own_head";

Tensor logits_of(const Tensors& head, const Tensor& features) {
  return head.at(Graph::kHeadBias).addmm(features, head.at(Graph::kHeadWeight).t());
}

}  // namespace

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
  const Schema head{weights(Graph::kHeadWeight, {setup.classes, setup.features}),
                    weights(Graph::kHeadBias, {setup.classes})};
  return {.steps = {{.name = kTrain, .down = head, .up = individual(std::move(pairs)), .losses = {kCrossEntropy}}},
          .for_evaluation = head,
          .predictors = {kSharedHead, kOwnHead}};
}

SharedHeadServer::SharedHeadServer(const Setup& setup, const HeadTraining& how)
    : how_(how), head_(setup.initial_head(0)) {}

void SharedHeadServer::round(Round& round) {
  std::vector<Tensor> features;
  std::vector<Tensor> targets;
  for (const auto& [client, pairs] : round.gather(kTrain, round.cohort(), Message(head_))) {
    const Tensor& labels = pairs["labels"];
    features.push_back(pairs["features"]);
    targets.push_back(labels.is_floating_point() ? labels
                                                 : at::one_hot(labels, head_[Graph::kHeadBias].size(0)).to(at::kFloat));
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
  const Rule by_shared_head{
      .kind = Rule::Kind::kHead, .weight = down[Graph::kHeadWeight], .bias = down[Graph::kHeadBias]};
  return {{.name = kSharedHead, .model = model, .decide = by_shared_head}, {.name = kOwnHead, .model = model}};
}

}  // namespace medley
