#include "model/pretrained.h"

#include "core/files.h"
#include "core/text.h"
#include "data/options.h"
#include "formats/arrays/safetensors.h"
#include "graph/editing.h"
#include "graph/program.h"
#include "graph/weights_source.h"
#include "medley/errors.h"
#include "model/device.h"

namespace medley {
namespace {

constexpr int64_t kMaxWeightsBytes = int64_t{8} << 30U;

// What a published network has beyond its extractor.
bool is_left_out(const std::string& name) {
  constexpr std::array kClassifiers{"fc.", "classifier.", "head.", "heads.", "aux1.", "aux2.", "mapping."};
  return name.ends_with(".num_batches_tracked") ||
         std::ranges::any_of(kClassifiers, [&](const char* prefix) { return name.starts_with(prefix); });
}

Tensor fitted_to(const Parameter& parameter, const Array& array, bool reads_input) {
  Tensor value = to_tensor(array);
  if (!value.is_floating_point()) throw InputError("\"{}\" is {}", parameter.name, array.describe());
  // A grey image is a colour one whose three channels are equal.
  if (reads_input && value.dim() == 4 && value.size(1) == 3 && parameter.shape.size() == 4 && parameter.shape[1] == 1) {
    value = value.sum(1, true);
  }
  if (value.sizes().vec() != parameter.shape) {
    throw InputError("\"{}\" has the shape {}, and the network needs {}", parameter.name, array.shape(),
                     parameter.shape);
  }
  if (!array.all_finite()) throw InputError("\"{}\" holds NaN or infinity", parameter.name);
  return value.to(at::kFloat);
}

// A traced network's masks and tables of indices, which a published file does not hold.
bool is_constant(const Graph& graph, const Node& node, size_t which) {
  const auto* traced = std::get_if<layer::Traced>(&node.layer);
  if (traced == nullptr || traced->program->parameters[which].trained) return false;
  const std::string& name = graph.parameters()[node.parameters[which]].name;
  return !name.ends_with("running_mean") && !name.ends_with("running_var");
}

// A `whole` file must hold all of the extractor and no other: a deeper ResNet has every tensor of a shallower one.
Tensors extractor_weights(const Graph& graph, Arrays arrays, bool whole) {
  constexpr std::string_view kRenamed = "own_";  // The converter makes way for medley's head and mapping.
  Tensors weights;
  for (const Node& node : std::span(graph.nodes()).first(last_of_extractor(graph) + 1)) {
    if (node.name == kColoursLayer || std::holds_alternative<layer::Adapter>(node.layer)) continue;
    for (size_t which = 0; which < node.parameters.size(); ++which) {
      const Parameter& parameter = graph.parameters()[node.parameters[which]];
      auto found = arrays.extract(parameter.name);
      if (found.empty() && parameter.name.starts_with(kRenamed))
        found = arrays.extract(parameter.name.substr(kRenamed.size()));
      if (!found.empty()) {
        weights.emplace(parameter.name, fitted_to(parameter, found.mapped(), node.inputs.front() == 0));
      } else if (whole && !weights.contains(parameter.name) && !is_constant(graph, node, which)) {
        throw InputError("it has no tensor \"{}\"", parameter.name);
      }
    }
  }
  for (const auto& [name, array] : arrays) {
    if (!is_left_out(name)) throw InputError("the network has no place for its tensor \"{}\"", printable(name));
  }
  return weights;
}

Tensors read_weights(const fs::path& file, const Graph& graph, bool whole) {
  Bundle bundle = parse_safetensors(read_file(file, kMaxWeightsBytes), file.string());
  try {
    return extractor_weights(graph, std::move(bundle.arrays), whole);
  } catch (const InputError& error) {
    throw InputError("{} does not hold the weights of {}: {}", file.string(), graph.name(), error.what());
  }
}

// They undo data.mean and data.std, and apply the published ones. A grey image goes to every channel.
Tensors colour_weights(const ExpectedImages& images, int64_t channels, const Config& config) {
  const auto of_data = [&](const Numbers& values) { return tensor_of(values).repeat(channels).narrow(0, 0, channels); };
  const Tensor deviation = tensor_of(images.deviation);
  const Tensor scale = of_data(config[options::kDeviation]) / deviation;
  const std::string name = kColoursLayer;
  return {{name + ".weight", (channels == 1 ? scale : scale.diag()).view({-1, channels, 1, 1}).to(at::kFloat)},
          {name + ".bias", ((of_data(config[options::kMean]) - tensor_of(images.mean)) / deviation).to(at::kFloat)}};
}

Tensors weights_from(const WeightsSource& source, const Graph& graph, const Config& config) {
  Tensors weights;
  if (source.weights) weights = read_weights(*source.weights, graph, true);
  if (source.initial) weights.merge(read_weights(*source.initial, graph, false));
  if (source.images) weights.merge(colour_weights(*source.images, graph.nodes().front().shape[0], config));
  for (auto& [name, tensor] : weights) {
    if (graph.parameters()[graph.find_parameter(name).value_or(0)].frozen) tensor = tensor.clone();  // for alignment
  }
  return weights;
}

}  // namespace

Tensors read_tensors(const std::string& file) {
  const Bundle bundle = parse_safetensors(read_file(file, kMaxWeightsBytes), file);
  Tensors tensors;
  for (const auto& [name, array] : bundle.arrays) tensors[name] = to_tensor(array);
  return tensors;
}

Pretrained load_pretrained(Config& config, const Networks& networks) {
  const std::vector<Blueprint> blueprints = configured_blueprints(config);
  const std::map<std::string, WeightsSource> sources = configured_sources(config, blueprints);
  Pretrained pretrained;
  const auto record = [&](const fs::path& file) {
    if (std::ranges::count(pretrained.files, file.string()) == 0) pretrained.files.push_back(file.string());
  };
  std::map<std::string, Tensors> read;  // Networks that differ only in their heads share these.
  for (size_t i = 0; i < networks.size(); ++i) {
    const Blueprint& blueprint = blueprints[i % blueprints.size()];
    const std::string& name = blueprint.architecture.name;
    if (blueprint.file) record(*blueprint.file);
    const WeightsSource& source = sources.at(name);
    if (!read.contains(name)) read[name] = weights_from(source, *networks[i], config);
    if (!read[name].empty()) pretrained.weights[networks[i]->name()] = read[name];
    if (source.weights) record(*source.weights);
    if (source.initial) record(*source.initial);
  }
  wait_for_device();  // Clients read them on streams of their own.
  return pretrained;
}

}  // namespace medley
