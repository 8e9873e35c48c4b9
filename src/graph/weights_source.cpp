#include "graph/weights_source.h"

#include "core/files.h"
#include "core/text.h"
#include "data/download/download.h"
#include "graph/options.h"

namespace medley {
namespace {

struct WeightsFile {
  fs::path path;
  std::string repository;  // if it is from the hub
};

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

// What a source of model.weights stands for. A path is made absolute.
WeightsFile locate(std::string& source, const Config& config) {
  const std::string ending = lower_case(fs::path(source).extension().string());
  if (ending == ".safetensors") return {source = config.path_of(options::kWeights, source).string()};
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
  return {hub_weights(source, "model.safetensors"), source};
}

// model.weights, by architecture.
std::map<std::string, WeightsFile> configured_weights(Config& config, const std::vector<Blueprint>& blueprints) {
  if (!config.given(options::kWeights)) return {};
  Names known;
  for (const Blueprint& blueprint : blueprints) {
    if (std::ranges::count(known, blueprint.architecture.name) == 0) known.push_back(blueprint.architecture.name);
  }
  std::map<std::string, WeightsFile> files;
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

// timm publishes them in a config.json beside the weights.
ExpectedImages published_images(const WeightsFile& weights, const Config& config) {
  constexpr const char* kName = "config.json";
  constexpr int64_t kMostBytes = int64_t{16} << 20U;
  const fs::path file =
      weights.repository.empty() ? weights.path.parent_path() / kName : hub_json(weights.repository, kName);
  try {
    const Json json = Json::parse(decode_text(read_file(file, kMostBytes)));
    const Json& published = json.at("pretrained_cfg");
    return expected_images_from(published.at("input_size"), published.at("mean"), published.at("std"));
  } catch (const std::exception& error) {
    config.refuse(options::kPretrainedInputs,
                  fmt::format("{} must say which images {} expects, by input_size, mean and std in its pretrained_cfg, "
                              "and does not ({}). See docs/fine-tuning.md",
                              file.string(), weights.path.filename().string(), printable(abridged(error.what()))));
  }
}

std::optional<ExpectedImages> images_for(const Blueprint& blueprint, const std::optional<WeightsFile>& weights,
                                         const Config& config) {
  std::optional<ExpectedImages> images = blueprint.images;
  if (!images && weights) images = published_images(*weights, config);
  if (!images) return images;
  if (config.given(options::kInputSize)) images->shape[1] = images->shape[2] = config[options::kInputSize];
  if (!blueprint.input || *blueprint.input == images->shape) return images;
  if (config.given(options::kInputSize) || blueprint.input->size() != 3 ||
      blueprint.input->front() != images->shape[0]) {
    config.refuse(config.given(options::kInputSize) ? static_cast<const Declaration&>(options::kInputSize)
                                                    : options::kPretrainedInputs,
                  fmt::format("{} takes only samples of {}. Convert it again for another size",
                              blueprint.architecture.name, fmt::join(*blueprint.input, "×")));
  }
  images->shape = *blueprint.input;
  return images;
}

}  // namespace

std::string WeightsSource::hash() const {
  Hasher hasher;
  for (const std::optional<fs::path>& file : {weights, initial}) hasher.add(file ? hash_file(*file) : "none");
  if (images) hasher.add(fmt::format("{} {}", images->mean, images->deviation));
  return hasher.finish();
}

std::map<std::string, WeightsSource> configured_sources(Config& config, const std::vector<Blueprint>& blueprints) {
  const std::map<std::string, WeightsFile> given = configured_weights(config, blueprints);
  std::map<std::string, WeightsSource> sources;
  for (const Blueprint& blueprint : blueprints) {
    const std::string& name = blueprint.architecture.name;
    WeightsSource source{.initial = blueprint.initial};
    std::optional<WeightsFile> weights;
    if (blueprint.weights) weights = {*blueprint.weights};
    if (given.contains(name)) {
      // The file's own weights hold a traced network's constants, which published ones leave out.
      if (weights && blueprint.traced) source.initial = weights->path;
      weights = given.at(name);
    }
    if (weights) source.weights = weights->path;
    if (config[options::kPretrainedInputs]) source.images = images_for(blueprint, weights, config);
    sources.emplace(name, std::move(source));
  }
  return sources;
}

}  // namespace medley
