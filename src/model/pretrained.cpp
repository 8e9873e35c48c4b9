#include "model/pretrained.h"

#include "core/files.h"
#include "core/text.h"
#include "data/download/download.h"
#include "formats/arrays/safetensors.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kMaxWeightsBytes = int64_t{8} << 30U;

std::string without_blanks(std::string text) {
  text.erase(text.find_last_not_of(' ') + 1);
  return text.erase(0, text.find_first_not_of(' '));
}

// OWNER/NAME, in the characters that the hub allows. Nothing else may become part of a path in the cache.
bool is_hub_name(std::string_view source) {
  const auto is_word = [](std::string_view word) {
    const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !word.empty() && word.front() != '.' && std::ranges::all_of(word, plain);
  };
  const size_t slash = source.find('/');
  return slash != std::string_view::npos && is_word(source.substr(0, slash)) && is_word(source.substr(slash + 1));
}

// The file that a source of model.weights stands for. A path is made absolute.
fs::path locate(std::string& source, const Config& config) {
  const std::string ending = lower_case(fs::path(source).extension().string());
  if (ending == ".safetensors") return source = config.path_of(options::kWeights, source).string();
  if (ending == ".pt" || ending == ".pth" || ending == ".bin" || ending == ".ckpt") {
    config.refuse(options::kWeights, fmt::format("{} is a pickle, and reading one can run code. Save its state dict "
                                                 "with safetensors.torch.save_file",
                                                 source));
  }
  if (!is_hub_name(source)) {
    config.refuse(options::kWeights, fmt::format("\"{}\" is neither a .safetensors file nor a name on the hub, such as "
                                                 "timm/resnet18.a1_in1k",
                                                 source));
  }
  return hub_weights(source, "model.safetensors");
}

// model.weights, by architecture.
std::map<std::string, fs::path> configured_weights(Config& config, const std::vector<Blueprint>& blueprints) {
  if (!config.given(options::kWeights)) return {};
  Names known;
  for (const Blueprint& blueprint : blueprints) {
    if (std::ranges::count(known, blueprint.architecture.name) == 0) known.push_back(blueprint.architecture.name);
  }
  std::map<std::string, fs::path> files;
  Names entries = config[options::kWeights];
  for (std::string& entry : entries) {
    const size_t equals = entry.find('=');
    const bool named = equals < entry.find('/');
    if (!named && known.size() > 1) {
      config.refuse(options::kWeights,
                    fmt::format(R"(there are several architectures, so say whose these are, as in "{}={}")",
                                nearest(entry, known), entry));
    }
    const std::string given = named ? without_blanks(entry.substr(0, equals)) : known.front();
    const std::string name = nearest(given, known);
    if (lower_case(name) != lower_case(given)) {
      config.refuse(options::kWeights, fmt::format("no client has \"{}\"; {}", given, suggest(given, known)));
    }
    if (files.contains(name)) config.refuse(options::kWeights, fmt::format("{} is given twice", name));
    std::string source = without_blanks(named ? entry.substr(equals + 1) : entry);
    files[name] = locate(source, config);
    entry = fmt::format("{}={}", name, source);
  }
  config.set(options::kWeights, entries);
  return files;
}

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

// The file must hold all of the extractor and no other: a deeper ResNet has every tensor of a shallower one.
Tensors extractor_weights(const Graph& graph, Arrays arrays) {
  Tensors weights;
  for (const Node& node : std::span(graph.nodes()).first(graph.features() + 1)) {
    if (node.name == kMappingLayer) continue;
    for (const int index : node.parameters) {
      const Parameter& parameter = graph.parameters()[index];
      const auto found = arrays.extract(parameter.name);
      if (found.empty()) throw InputError("it has no tensor \"{}\"", parameter.name);
      weights.emplace(parameter.name, fitted_to(parameter, found.mapped(), node.inputs.front() == 0));
    }
  }
  for (const auto& [name, array] : arrays) {
    if (!is_left_out(name)) throw InputError("the network has no place for its tensor \"{}\"", printable(name));
  }
  return weights;
}

Tensors read_weights(const fs::path& file, const Graph& graph) {
  Bundle bundle = parse_safetensors(read_file(file, kMaxWeightsBytes), file.string());
  try {
    return extractor_weights(graph, std::move(bundle.arrays));
  } catch (const InputError& error) {
    throw InputError("{} does not hold the weights of {}: {}", file.string(), graph.name(), error.what());
  }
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
  const std::map<std::string, fs::path> given = configured_weights(config, blueprints);
  Pretrained pretrained;
  const auto record = [&](const fs::path& file) {
    if (std::ranges::count(pretrained.files, file.string()) == 0) pretrained.files.push_back(file.string());
  };
  std::map<std::string, Tensors> read;  // Networks that differ only in their heads share these.
  for (size_t i = 0; i < networks.size(); ++i) {
    const Blueprint& blueprint = blueprints[i % blueprints.size()];
    const std::string& name = blueprint.architecture.name;
    if (blueprint.file) record(*blueprint.file);
    const std::optional<fs::path> file = given.contains(name) ? given.at(name) : blueprint.weights;
    if (!file) continue;
    if (!read.contains(name)) read[name] = read_weights(*file, *networks[i]);
    pretrained.weights[networks[i]->name()] = read[name];
    record(*file);
  }
  return pretrained;
}

}  // namespace medley
