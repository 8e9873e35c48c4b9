#include "export/exported.h"

#include <array>

#include "core/text.h"
#include "export/onnx.h"
#include "export/onnx/traced.h"
#include "federation/run_folder.h"
#include "formats/arrays/safetensors.h"
#include "graph/file.h"
#include "graph/program.h"
#include "medley/message.h"
#include "model/editing.h"

namespace medley {
namespace {

constexpr int kFormat = 1;
constexpr const char* kManifest = "model.json";
constexpr const char* kGraph = "graph.json";
constexpr const char* kWeights = "weights.safetensors";
constexpr const char* kRule = "rule.safetensors";
constexpr const char* kOnnx = "model.onnx";

const Names kRuleNames{"logits", "head", "nearest", "cosine"};  // in Rule::Kind's order

std::string safetensors_of(const Tensors& tensors) {
  return Safetensors({.arrays = Message(tensors).arrays()}).joined();
}

std::string sha256_of(std::string_view bytes) { return Hasher().add(bytes).finish(); }

Tensors tensors_of(const Rule& rule) {
  Tensors tensors{{"weight", rule.weight}, {"bias", rule.bias}, {"known", rule.known}};
  std::erase_if(tensors, [](const auto& entry) { return !entry.second.defined(); });
  return tensors;
}

Schema rule_schema(Rule::Kind kind, const Graph& graph, int64_t classes) {
  if (kind == Rule::Kind::kLogits) return {};
  if (kind == Rule::Kind::kCosine) return {weights("weight", {classes, graph.nodes().back().shape[0]})};
  return {weights("weight", {classes, graph.feature_width()}),
          kind == Rule::Kind::kHead ? weights("bias", {classes}) : labels("known", DType::kBool, {classes})};
}

// Reads the files that a manifest lists, and holds each to its checksum.
class Reader {
 public:
  Reader(fs::path folder, const Json& manifest) : folder_(std::move(folder)), manifest_(manifest) {}

  Exported read() const {
    const auto graph = std::make_shared<Graph>(parse_graph(bytes_of(kGraph, kMaxGraphBytes), source(kGraph)));
    if (graph->nodes().back().shape.size() != 1 || graph->nodes()[graph->features()].shape.size() != 1) {
      throw InputError("{} is not a classifier", source(kGraph));
    }
    Schema parameters;
    for (const Parameter& parameter : graph->parameters()) {
      parameters.push_back(weights(parameter.name, {parameter.shape.begin(), parameter.shape.end()}));
    }
    const auto classes = manifest_.at("classes").get<Names>();
    return {.origin = manifest_.at("origin"),
            .classes = classes,
            .preprocessing = manifest_.at("preprocessing"),
            .model = Model(graph, fastest_for(*graph), tensors_in(kWeights, parameters)),
            .rule = rule_for(*graph, std::ssize(classes)),
            .positive = positive_among(classes),
            .thresholds = manifest_.value("thresholds", Numbers())};
  }

 private:
  std::string source(const char* file) const { return (folder_ / file).string(); }

  // Where none is written down, it is the second of two.
  std::optional<int64_t> positive_among(const Names& classes) const {
    const auto found = std::ranges::find(classes, manifest_.value("positive", classes.size() == 2 ? classes[1] : ""));
    return found == classes.end() ? std::nullopt : std::optional(found - classes.begin());
  }

  std::string bytes_of(const char* file, int64_t limit) const {
    std::string bytes = read_file(folder_ / file, limit);
    if (sha256_of(bytes) != manifest_.at("sha256").at(file).get<std::string>()) {
      throw InputError("{} is damaged or has been changed: its SHA-256 is not the one in {}", source(file), kManifest);
    }
    return bytes;
  }

  Tensors tensors_in(const char* file, const Schema& schema) const {
    constexpr int64_t kMostHeader = int64_t{16} << 20U;
    int64_t limit = kMostHeader;
    for (const Field& field : schema) limit += field.most_scalars() * bytes_per_value(field.dtype);
    const Arrays arrays = parse_safetensors(bytes_of(file, limit), source(file)).arrays;
    const bool fits = arrays.size() == schema.size() && std::ranges::all_of(schema, [&](const Field& field) {
                        return arrays.contains(field.name) && arrays.at(field.name).describe() == field.describe();
                      });
    if (!fits)
      throw InputError("{} does not hold the tensors that {} and {} call for", source(file), kManifest, kGraph);
    return Message(arrays).fields();
  }

  Rule rule_for(const Graph& graph, int64_t classes) const {
    const auto name = manifest_.at("rule").at("kind").get<std::string>();
    const auto found = std::ranges::find(kRuleNames, name);
    if (found == kRuleNames.end()) {
      throw InputError("{}: there is no rule \"{}\"; {}", source(kManifest), name, suggest(name, kRuleNames));
    }
    const auto kind = static_cast<Rule::Kind>(found - kRuleNames.begin());
    if (classes == 0 || (kind == Rule::Kind::kLogits && classes != graph.nodes().back().shape[0])) {
      throw InputError("{} names {} classes, which is not the number that the model scores", source(kManifest),
                       classes);
    }
    Tensors own = tensors_in(kRule, rule_schema(kind, graph, classes));
    return {.kind = kind,
            .weight = own["weight"],
            .bias = own["bias"],
            .known = own["known"],
            .scale = manifest_.at("rule").at("scale").get<double>()};
  }

  fs::path folder_;
  const Json& manifest_;
};

}  // namespace

void require_free_for_export(const fs::path& folder) {
  std::error_code error;
  if (!fs::exists(folder, error) || (fs::is_directory(folder, error) && fs::is_empty(folder, error))) return;
  if (fs::exists(folder / kPartialSuffix, error) && !fs::exists(folder / kManifest, error)) return;
  throw InputError("{} exists already, and is not an empty folder. Choose another with --out", folder.string());
}

void write_export(const Exported& exported, const fs::path& folder,
                  const std::function<void(const std::string&)>& warn) {
  require_free_for_export(folder);
  std::vector<std::pair<const char*, std::string>> files;
  const Graph& graph = exported.model.graph();
  files.emplace_back(kGraph, json_text(graph_to_json(graph), has_traced_layers(graph) ? -1 : 1));
  files.emplace_back(kWeights, safetensors_of(exported.model.named_tensors()));
  files.emplace_back(kRule, safetensors_of(tensors_of(exported.rule)));
  Json manifest{
      {"format", kFormat},
      {"origin", exported.origin},
      {"classes", exported.classes},
      {"rule", {{"kind", kRuleNames[static_cast<size_t>(exported.rule.kind)]}, {"scale", exported.rule.scale}}},
      {"sha256", Json::object()},
      {"preprocessing", exported.preprocessing}};
  if (exported.positive) manifest["positive"] = exported.classes.at(*exported.positive);
  if (!exported.thresholds.empty()) manifest["thresholds"] = exported.thresholds;
  for (const auto& [name, bytes] : files) manifest["sha256"][name] = sha256_of(bytes);
  try {
    files.emplace_back(kOnnx, to_onnx(exported));
  } catch (const onnx::Untranslatable& error) {
    warn(fmt::format("the export has no {}: {}. `medley predict` and the bridge can use it", kOnnx, error.what()));
  }
  files.emplace_back(kManifest, json_text(manifest, 1));  // last, since it is what makes the folder an export

  // A folder that exists may be a mount point or the working folder, so it is filled from within and not replaced.
  const fs::path whole = fs::absolute(folder / "").lexically_normal().parent_path();
  const bool exists = fs::exists(whole);
  const fs::path partial =
      exists ? whole / kPartialSuffix : partial_name(whole.parent_path() / ("." + whole.filename().string()));
  std::error_code error;
  fs::create_directories(partial, error);
  if (error) throw InputError("cannot create {}: {}", folder.string(), error.message());
  try {
    for (const auto& [name, bytes] : files) write_atomically(partial / name, bytes);
  } catch (const Error&) {
    fs::remove_all(partial, error);
    throw;
  }
  if (exists) {
    for (const auto& [name, bytes] : files) fs::rename(partial / name, whole / name);
    fs::remove_all(partial);
  } else {
    fs::rename(partial, whole);
  }
  sync_to_disk(exists ? whole : whole.parent_path());
}

Exported read_export(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::is_regular_file(path, error) ? path.parent_path() : path;
  if (!fs::exists(folder / kManifest, error)) {
    if (holds_run(folder)) {
      throw InputError("{} is a run. Take a model from it first: medley export {} --client 0 --out model",
                       folder.string(), shell_word(folder.string()));
    }
    throw InputError("{} is not an exported model: there is no {}", path.string(), (folder / kManifest).string());
  }
  std::optional<Exported> exported;
  read_versioned(folder / kManifest, kFormat,
                 [&](const Json& manifest) { exported = Reader(folder, manifest).read(); });
  return std::move(*exported);  // NOLINT(bugprone-unchecked-optional-access): the reader has run, or thrown
}

}  // namespace medley
