#include "methods/parts/auxiliary.h"

#include "train/losses.h"

namespace medley {

Schema weight_schema(const Graph& graph) {
  Schema schema;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.frozen) schema.push_back(weights(parameter.name, {parameter.shape.begin(), parameter.shape.end()}));
  }
  return schema;
}

Model auxiliary_model(const Setup& setup, const Tensors& tensors) {
  Tensors copies;
  for (const auto& [name, tensor] : tensors) copies[name] = tensor.clone();
  return setup.model_of(0, copies);
}

Choice<Teaching> teaching_option(const std::string& method) {
  return {fmt::format("method.{}.teaching", method),
          {{"mutual", Teaching::kMutual}, {"detached", Teaching::kDetached}},
          "mutual, as in HtFLlib, divides KL by the number of classes and lets gradients reach the teacher. detached "
          "does neither."};
}

Tensor taught(const Tensor& teacher, const Tensor& student, Teaching teaching) {
  if (teaching == Teaching::kDetached)
    return divergences(teacher.detach().log_softmax(1), student.log_softmax(1)).mean();
  return divergences(teacher.log_softmax(1), student.log_softmax(1)).mean() / student.size(1);
}

Step AuxiliaryServer::step(const Graph& auxiliary, const Names& losses) {
  const Schema schema = weight_schema(auxiliary);
  return {.name = kTrain, .down = schema, .up = summed(schema), .losses = losses};
}

void AuxiliaryServer::round(Round& round) {
  const Sums sums = round.sum(kTrain, round.cohort(), model());
  if (sums.clients == 0) return;
  for (auto& [name, tensor] : weights_) tensor = sums.mean(name);
}

}  // namespace medley
