// Lets tests/python see what a network computes.
//
//   run_network NETWORK IN OUT [VOCABULARY]
//
// NETWORK is an architecture, which gets a head for 10 classes on its own features, or a graph's file. IN is a
// safetensors file with "inputs", and with the weights unless they are to start at random. OUT gets those random
// weights, the graph as a note, and each able executor's "EXECUTOR/features" and "EXECUTOR/logits". If IN has "labels",
// OUT also gets "EXECUTOR/gradient/PARAMETER", of the cross-entropy in training. With a "clip" it gets
// "EXECUTOR/clipped/PARAMETER" instead: each sample's gradient, shortened to that.
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/stack.h>

#include "core/files.h"
#include "formats/arrays/safetensors.h"
#include "graph/file.h"
#include "graph/network_file.h"
#include "medley/model.h"
#include "model/tensor.h"
#include "train/clipped_gradients.h"

namespace medley {
namespace {

void add_clipped_gradients(const Model& model, const Batch& batch, double clip, const std::string& prefix,
                           Bundle& out) {
  std::vector<std::vector<Tensor>> by_parameter(model.tensors().size());
  const int64_t samples = batch.labels.size(0);
  for (int64_t sample = 0; sample < samples; ++sample) {
    ClippedGradients clipped(model, {}, clip, Stream(0, 0, 0, "dropout"));
    const Tensor weights = zeros({samples}, DType::kFloat64);
    weights[sample].fill_(1);
    clipped.add(batch, weights);
    for (size_t i = 0; i < by_parameter.size(); ++i) by_parameter[i].push_back(clipped.sums()[i]);
  }
  for (size_t i = 0; i < by_parameter.size(); ++i)
    out.arrays[prefix + model.graph().parameters()[i].name] = to_array(at::stack(by_parameter[i]));
}

void add_gradients(const Model& model, const Batch& batch, const std::string& prefix, Bundle& out) {
  const std::unique_ptr<Pass> pass = model.with_spare_statistics().begin({.training = true});
  const std::vector<Tensor> gradients =
      pass->backward(at::cross_entropy_loss(pass->forward(batch.inputs).logits, batch.labels));
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i].defined()) out.arrays[prefix + model.graph().parameters()[i].name] = to_array(gradients[i]);
  }
}

void run(const std::vector<std::string>& arguments) {
  const std::string& network = arguments.at(0);
  Tensors weights;
  for (const auto& [name, array] : parse_safetensors(read_file(arguments.at(1), int64_t{1} << 32U), "IN").arrays) {
    weights[name] = to_tensor(array);
  }
  const Tensor inputs = weights.at("inputs");
  weights.erase("inputs");
  const auto labels = weights.extract("labels");
  const auto clip = weights.extract("clip");
  const NetworkSpec task{.input = inputs.sizes().slice(1).vec(),
                         .classes = 10,
                         .features = 0,
                         .vocabulary = arguments.size() > 3 ? std::stoll(arguments[3]) : 0};
  const auto graph =
      std::make_shared<Graph>(names_network_file(network) ? read_graph(network) : build_network(network, task));

  Bundle out{.notes = {{"graph", graph_to_json(*graph).dump()}}};
  if (weights.empty()) {
    weights = Model(graph, Executor::kTorch, Stream(0, 0, 0, "weights")).named_tensors();
    for (const auto& [name, tensor] : weights) out.arrays[name] = to_array(tensor);
  }
  for (const auto& [name, executor] : {std::pair("torch", Executor::kTorch), {"cpu", Executor::kCpu}}) {
    if (executor == Executor::kCpu && why_not_on_cpu(*graph)) continue;
    const Output output = Model(graph, executor, weights).begin({})->forward(inputs);
    out.arrays[fmt::format("{}/features", name)] = to_array(output.features);
    out.arrays[fmt::format("{}/logits", name)] = to_array(output.logits);
    if (labels.empty()) continue;
    const Model model(graph, executor, weights);
    const Batch batch{.inputs = inputs, .labels = labels.mapped()};
    if (clip.empty()) {
      add_gradients(model, batch, fmt::format("{}/gradient/", name), out);
    } else {
      add_clipped_gradients(model, batch, clip.mapped().item<double>(), fmt::format("{}/clipped/", name), out);
    }
  }
  OutputFile(arguments.at(2), OutputFile::Mode::kReplace).write(Safetensors(out).joined());
}

}  // namespace
}  // namespace medley

int main(int argc, char** argv) {
  try {
    medley::set_operator_threads(1);
    medley::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
