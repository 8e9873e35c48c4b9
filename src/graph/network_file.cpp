#include "graph/network_file.h"

#include "core/files.h"
#include "core/text.h"
#include "core/toml.h"
#include "graph/file.h"
#include "graph/layer_json.h"
#include "graph/program.h"

namespace medley {
namespace {

// The layers of either kind of file.
struct Definition {
  std::string source;
  Json layers;
  std::optional<Shape> input;
  std::vector<std::map<std::string, size_t>> lines;  // in TOML, of each layer's keys, and under "" of the layer

  std::string origin(size_t layer, const std::string& key) const {
    if (layer >= lines.size()) return source;
    return fmt::format("{}:{}", source, lines[layer].at(lines[layer].contains(key) ? key : ""));
  }
};

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
Json json_of(const toml::node& node, int depth = 0) {
  constexpr int kMaxDepth = 6;
  constexpr size_t kMaxKeys = 64;
  if (depth > kMaxDepth) throw InputError("it is nested more than {} deep", kMaxDepth);
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* whole = node.as_integer()) return whole->get();
  if (const auto* real = node.as_floating_point()) return real->get();
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* array = node.as_array()) {
    Json list = Json::array();
    for (const toml::node& item : *array) list.push_back(json_of(item, depth + 1));
    return list;
  }
  const auto* table = node.as_table();
  if (table == nullptr) return "a date or a time";
  if (table->size() > kMaxKeys) throw InputError("it has a table of more than {} keys", kMaxKeys);
  Json object = Json::object();
  for (const auto& [key, value] : *table) object[std::string(key.str())] = json_of(value, depth + 1);
  return object;
}

fs::path weights_from(const Json& value, const fs::path& file) {
  if (!value.is_string()) throw InputError("weights must be the path of a safetensors file");
  return (file.parent_path() / value.get<std::string>()).lexically_normal();
}

void read_toml(std::string_view text, const fs::path& path, Definition& definition, Blueprint& blueprint) {
  const toml::table root = parse_toml(text, definition.source);
  if (const toml::node* format = root.get("format")) check_graph_format(json_of(*format), definition.source);
  for (const auto& [name, node] : root) {
    const std::string key(name.str());
    try {
      require_known_key(key, {"format", "name", "input", "layers", "weights"});
      if (key == "name") blueprint.architecture.name = name_from(json_of(node), key);
      if (key == "input") definition.input = shape_from(json_of(node), key);
      if (key == "weights") blueprint.weights = weights_from(json_of(node), path);
      if (key == "layers") definition.layers = json_of(node);
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}", definition.source, node.source().begin.line, error.what());
    }
  }
  const toml::array* layers = root["layers"].as_array();
  if (layers == nullptr || layers->empty()) {
    throw InputError("{} has no layers; begin each with a line [[layers]]", definition.source);
  }
  for (const toml::node& layer : *layers) {
    auto& lines = definition.lines.emplace_back();
    if (const toml::table* table = layer.as_table()) {
      for (const auto& [key, node] : *table) lines[std::string(key.str())] = node.source().begin.line;
    }
    lines[""] = layer.source().begin.line;
  }
}

void read_json(std::string_view text, const fs::path& path, Definition& definition, Blueprint& blueprint) {
  const Json json = parse_graph_json(text, definition.source);
  const Graph graph = graph_from_json(json, definition.source);
  const bool mapped = graph.nodes()[graph.features()].name == kMappingLayer;
  definition.input = graph.nodes()[0].shape;
  blueprint.traced = has_traced_layers(graph);
  definition.layers = json["layers"];
  definition.layers.erase(definition.layers.begin() + graph.features() - (mapped ? 1 : 0), definition.layers.end());
  try {
    if (json.contains("weights")) blueprint.weights = weights_from(json["weights"], path);
    if (json.contains("initial")) blueprint.initial = weights_from(json["initial"], path);
    if (json.contains("mean") || json.contains("deviation"))
      blueprint.images =
          expected_images_from(json["input"], json.value("mean", Json()), json.value("deviation", Json()));
  } catch (const InputError& error) {
    throw InputError("{}: {}", definition.source, error.what());
  }
}

std::optional<int64_t> vocabulary_of(const Layer& layer) {
  if (const auto* embedding = std::get_if<layer::Embedding>(&layer)) return embedding->vocabulary;
  if (const auto* bag = std::get_if<layer::BagOfWords>(&layer)) return bag->vocabulary;
  const auto* traced = std::get_if<layer::Traced>(&layer);
  if (traced != nullptr && traced->program->vocabulary > 0) return traced->program->vocabulary;
  return std::nullopt;
}

// Mistakes that leave a graph able to run, but not as its author meant.
void check_extractor(const Graph& graph, const NetworkSpec& task, const Definition& definition) {
  std::vector<bool> read(graph.nodes().size());
  read.back() = true;
  for (int i = graph.last(); i > 0; --i) {
    const Node& node = graph.nodes()[i];
    const auto refuse = [&](const std::string& why) {
      throw InputError("{}: layer {} ({}): {}", definition.origin(i - 1, ""), i, node.name, why);
    };
    if (!read[i]) refuse("no later layer reads it; name it in a `from`");
    if (node.name == kMappingLayer || node.name == "head" || node.name.starts_with("head.")) {
      refuse("that name is kept for the mapping and the head, which medley adds after the last layer");
    }
    if (i == graph.last() && node.shape.size() != 1) {
      refuse(fmt::format("the last layer must give a flat vector, and gives {}; add a {}", node.shape,
                         node.shape.size() == 2 ? "summary" : "flatten or a global_average"));
    }
    if (const std::optional ids = vocabulary_of(node.layer); ids && *ids < task.vocabulary) {
      refuse(fmt::format("its vocabulary has {} ids, and the data's {}", *ids, task.vocabulary));
    }
    if (task.vocabulary == 0 && vocabulary_of(node.layer)) refuse("it takes token ids, and the data is not text");
    for (const int input : node.inputs) read[input] = true;
  }
  if (task.vocabulary > 0 && (graph.last() == 0 || !vocabulary_of(graph.nodes()[1].layer))) {
    throw InputError(
        "{}: the data is text, so the first layer must be an embedding or a bag of words. "
        "Convert a module with --vocabulary",
        definition.origin(0, ""));
  }
}

void add_extractor(Graph& graph, const NetworkSpec& task, const Definition& definition) {
  if (definition.input && *definition.input != task.input) {
    throw InputError("{} is for samples of {}, and the data's are {}", definition.source,
                     fmt::join(*definition.input, "×"), fmt::join(task.input, "×"));
  }
  Json layers = definition.layers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Json kind = layers[i].is_object() ? layers[i].value("kind", Json()) : Json();
    const std::string word = kind.is_string() ? lower_case(kind.get<std::string>()) : "";
    if (word != "embedding" && word != "bag_of_words") continue;
    if (task.vocabulary == 0)
      throw InputError("{}: {} needs text, and the data is not", definition.origin(i, ""),
                       word == "embedding" ? "an embedding" : "a bag of words");
    if (!layers[i].contains("vocabulary")) layers[i]["vocabulary"] = task.vocabulary;
  }
  add_layers(graph, layers, [&](size_t layer, const std::string& key) { return definition.origin(layer, key); });
  check_extractor(graph, task, definition);
}

}  // namespace

ExpectedImages expected_images_from(const Json& shape, const Json& mean, const Json& deviation) {
  ExpectedImages images{.shape = shape_from(shape, "the input's size")};
  const auto by_channel = [&](const Json& values) {
    if (images.shape.size() != 3 || !values.is_array() || std::ssize(values) != images.shape[0] ||
        !std::ranges::all_of(values, &Json::is_number))
      throw InputError("the mean and the deviation need a number for each channel of an image");
    return values.get<Numbers>();
  };
  images.mean = by_channel(mean);
  images.deviation = by_channel(deviation);
  if (std::ranges::min(images.deviation) <= 0) throw InputError("a deviation must be above 0");
  return images;
}

bool names_network_file(std::string_view entry) {
  const std::string lower = lower_case(entry);
  return lower.ends_with(".toml") || lower.ends_with(".json");
}

Blueprint read_network_file(const fs::path& path) {
  const std::string text = decode_text(read_file(path, kMaxGraphBytes));
  Blueprint blueprint{.architecture = {.name = printable(path.stem().string())}, .file = path};
  Definition definition{.source = path.string()};
  (lower_case(path.extension().string()) == ".json" ? read_json : read_toml)(text, path, definition, blueprint);
  blueprint.input = definition.input;
  blueprint.architecture.add_extractor = [definition = std::move(definition)](Graph& graph, const NetworkSpec& task) {
    add_extractor(graph, task, definition);
  };
  return blueprint;
}

}  // namespace medley
