#include "federation/plan/networks.h"

#include "federation/plan/options.h"
#include "graph/editing.h"
#include "model/editing.h"
#include "model/pretrained.h"
#include "model/traced.h"
#include "train/feature_map.h"

namespace medley {
namespace {

void choose_executors(Setup& setup) {
  Config& config = setup.config;
  std::optional<std::string> why_not;
  bool any_covered = false;
  for (const auto& network : setup.networks) {
    const std::optional<std::string> why = why_not_on_cpu(*network);
    any_covered |= !why;
    if (!why_not) why_not = why;
  }
  const bool open = config.name_of(options::kExecutor) == "auto";
  setup.executor_by_network = open && why_not && any_covered;
  if (open && !setup.executor_by_network) config.set(options::kExecutor, why_not ? "torch" : "cpu");
  if (!open && why_not && config[options::kExecutor] == Executor::kCpu)
    config.refuse(options::kExecutor, *why_not + R"(. Use "auto" or "torch")");
  setup.executor = why_not ? Executor::kTorch : config[options::kExecutor];
}

// What no file gives is drawn alike for all clients. Returns whether there was any such.
bool draw_frozen(const Graph& graph, Setup& setup) {
  bool drew = false;
  for (const Parameter& parameter : graph.parameters()) {
    if (!parameter.frozen || setup.pretrained.weights[graph.name()].contains(parameter.name)) continue;
    setup.pretrained.weights[graph.name()][parameter.name] =
        initial_value(parameter, Stream(setup.seed, 0, 0, "weights"));
    drew |= parameter.start != Parameter::Start::kConstant;
  }
  return drew;
}

// Frozen values do not travel, so another party's network has them here only if the config names the same files.
void adopt(Networks agreed, Setup& setup) {
  for (const auto& network : agreed) {
    const auto known = std::ranges::find(setup.networks, network->name(), &Graph::name);
    if (known != setup.networks.end() && (*known)->frozen_source() != network->frozen_source()) {
      throw InputError("the parties have different files for the frozen weights of {}. Give all of them the same ones",
                       network->name());
    }
    for (const Parameter& parameter : network->parameters()) {
      if (!parameter.frozen) continue;
      Tensor& value = setup.pretrained.weights[network->name()][parameter.name];
      if (!value.defined()) value = zeros(parameter.shape).fill_(std::numeric_limits<float>::quiet_NaN());
    }
  }
  setup.networks = std::move(agreed);
}

void keep_frozen_features(Setup& setup, int64_t memory) {
  for (int client = 0; client < std::ssize(setup.networks); ++client) {
    const Graph& graph = setup.network_of(client);
    const std::optional<int> last = last_of_frozen_part(graph);
    if (!last || setup.frozen_features.contains(graph.name())) continue;
    const Model whole = setup.initial_model(client);
    setup.frozen_features[graph.name()] = std::make_shared<FeatureMap>(
        part_of(whole, 1, *last, whole.executor()), FeatureMap::Storage::kRun, memory / std::ssize(setup.networks));
  }
}

}  // namespace

Names set_up_networks(Setup& setup, Networks agreed, int64_t memory) {
  setup.networks = configured_networks(setup.config, setup.type, setup.classes, setup.clients);
  setup.pretrained = load_pretrained(setup.config, setup.networks);
  Names warnings;
  for (int client = 0; client < std::ssize(setup.networks); ++client) {
    const Graph& graph = setup.network_of(client);
    if (draw_frozen(graph, setup))
      warnings.push_back(fmt::format("the frozen weights of {} are random, since no file gives them. See model.weights",
                                     graph.name()));
    if (has_traced_layers(graph)) try_out(setup.initial_model(client));
  }
  if (!agreed.empty()) adopt(std::move(agreed), setup);
  choose_executors(setup);
  keep_frozen_features(setup, memory);
  return warnings;
}

std::string executors_of(const Setup& setup) {
  return setup.executor_by_network ? "cpu and torch" : setup.config.name_of(options::kExecutor);
}

}  // namespace medley
