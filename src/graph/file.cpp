#include "graph/file.h"

#include "core/files.h"
#include "core/text.h"
#include "graph/layer_json.h"

namespace medley {
namespace {

// Copying JSON recurses, and finding a key takes a time that grows with their number, so both are bounded first.
void check_nesting(std::string_view text) {
  constexpr size_t kMaxDepth = 8;
  constexpr int kMaxKeys = 64;
  std::vector<int> keys{0};
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (c == '\\') ++at;
    if (quoted) continue;
    if (c == '[' || c == '{') keys.push_back(0);
    if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
    if (keys.size() > kMaxDepth + 1) throw InputError("it is nested more than {} deep", kMaxDepth);
    if (c == ':' && ++keys.back() > kMaxKeys) throw InputError("it has a table of more than {} keys", kMaxKeys);
  }
}

const Json& entry_of(const Json& json, const char* key) {
  if (!json.contains(key)) throw InputError("{} is missing", key);
  return json[key];
}

// All but the layers.
Graph begin_graph(const Json& json, int64_t& features) {
  for (const auto& item : json.items()) {
    require_known_key(item.key(), {"format", "name", "input", "features", "layers", "weights", "initial", "mean",
                                   "deviation", "frozen_source"});
  }
  const Json& layers = entry_of(json, "layers");
  if (!layers.is_array()) throw InputError("layers must be a list");
  features = whole_number_from(entry_of(json, "features"), "features");
  if (features < 0 || features > std::ssize(layers)) {
    throw InputError("features is {}, and there are {} layers", features, layers.size());
  }
  Graph graph(name_from(entry_of(json, "name"), "name"), shape_from(entry_of(json, "input"), "input"));
  if (json.contains("frozen_source")) graph.set_frozen_source(name_from(json["frozen_source"], "frozen_source"));
  return graph;
}

// Runs `work`, and puts `source` in front of what it has to complain about.
auto in_source(const std::string& source, const auto& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw InputError("{}: {}", source, error.what());
  }
}

}  // namespace

void check_graph_format(const Json& format, const std::string& source) {
  const int64_t number = in_source(source, [&] { return whole_number_from(format, "format"); });
  if (number < 1) throw InputError("{}: there is no format {}", source, number);
  if (number > kGraphFormat) {
    throw NewerFormat("{} has format {}, and this medley reads up to {}; use a later release", source, number,
                      kGraphFormat);
  }
}

Json parse_graph_json(std::string_view text, const std::string& source) {
  return in_source(source, [&] {
    if (std::ssize(text) > kMaxGraphBytes) throw InputError("it is longer than {}", human_bytes(kMaxGraphBytes));
    check_nesting(text);
    try {
      return Json::parse(text);
    } catch (const Json::exception& error) {
      constexpr size_t kMostShown = 300;
      throw InputError("it is not JSON: {}", printable(std::string_view(error.what()).substr(0, kMostShown)));
    }
  });
}

Json graph_to_json(const Graph& graph) {
  const Json layers = layers_to_json(graph);
  const bool second = std::ranges::any_of(layers, [](const Json& layer) {
    return layer.contains("frozen") || layer["kind"] == "traced" || layer["kind"] == "adapter";
  });
  Json json{{"format", second ? 2 : 1},
            {"name", graph.name()},
            {"input", graph.nodes()[0].shape},
            {"features", graph.features()},
            {"layers", layers}};
  if (second && !graph.frozen_source().empty()) json["frozen_source"] = graph.frozen_source();
  return json;
}

Graph graph_from_json(const Json& json, const std::string& source) {
  if (!json.contains("format")) throw InputError("{} is not a graph: it has no format", source);
  check_graph_format(json["format"], source);
  int64_t features = 0;
  Graph graph = in_source(source, [&] { return begin_graph(json, features); });
  add_layers(graph, json["layers"], [&](size_t /*layer*/, const std::string& /*key*/) { return source; }, features);
  for (const int end : {graph.features(), graph.last()}) {
    const Node& node = graph.nodes()[end];
    if (node.shape.size() != 1 || (end == 0 && graph.reads_text())) {
      throw InputError("{}: the features and the output must be flat vectors, and {} gives {}", source, node.name,
                       node.shape);
    }
  }
  return graph;
}

Graph parse_graph(std::string_view text, const std::string& source) {
  return graph_from_json(parse_graph_json(text, source), source);
}

Graph read_graph(const fs::path& path) {
  return parse_graph(decode_text(read_file(path, kMaxGraphBytes)), path.string());
}

}  // namespace medley
