#include "runtime/experiment.h"

#include "core/error.h"
#include "data/fitting.h"
#include "data/options.h"
#include "data/partition.h"
#include "data/source.h"
#include "kernels/isa.h"
#include "runtime/options.h"

namespace medley {
namespace {

void check_training(const Config& config, const Networks& networks, const Dataset& data) {
  if (TrainSettings::from(config).objective == Objective::kRobust) {
    require_images(data, config, options::kObjective, R"(Set it to "plain" and train.augment to "none")");
  }
  if (config[options::kAugment] != Augment::kNone)
    require_images(data, config, options::kAugment, "Set it to \"none\"");
  for (const auto& network : networks) {
    if (network->has_batch_norm() && config[options::kBatch] == 1) {
      config.refuse(options::kBatch, fmt::format("{} has batch norm, which needs at least 2", network->name()));
    }
  }
}

Executor choose_executor(Config& config, const Networks& networks) {
  std::optional<std::string> why_not;
  if (config[options::kPrecision] != Precision::kFloat32) why_not = "it computes in float32 alone";
  for (const auto& network : networks) {
    if (!why_not) why_not = why_not_on_cpu(*network);
  }
  if (config.name_of(options::kExecutor) == "auto") config.set(options::kExecutor, why_not ? "torch" : "cpu");
  if (why_not && config[options::kExecutor] == Executor::kCpu) {
    config.refuse(options::kExecutor, *why_not + ". Use \"auto\" or \"torch\"");
  }
  return config[options::kExecutor];
}

int64_t common_width(const Setup& setup, const Method& method) {
  const Graph& first = setup.network_of(0);
  for (const auto& network : setup.networks) {
    if (network->feature_width() == first.feature_width()) continue;
    if (method.any_width) return 0;
    setup.config.refuse(
        options::kFeatures,
        fmt::format("{} needs features of one width, and {} has {} where {} has {}. Set a width, such as 512",
                    method.name, first.name(), first.feature_width(), network->name(), network->feature_width()));
  }
  return first.feature_width();
}

// A method's protocol, with what the config's way of training adds to it.
Protocol with_training(Protocol protocol, const Config& config) {
  const Names terms = objective_names(TrainSettings::from(config));
  for (Step& step : protocol.steps) {
    const auto found = std::ranges::find(step.losses, kCrossEntropy);
    if (found != step.losses.end()) step.losses.insert(found + 1, terms.begin() + 1, terms.end());
  }
  if (config[options::kPretrainEpochs] > 0) {
    protocol.steps.push_back({.name = kPretrain, .losses = objective_names(TrainSettings::for_pretraining(config))});
  }
  return protocol;
}

// Warns of the clients that can never train, a reason at a time, and refuses a federation in which nobody can.
void check_clients(Experiment& experiment) {
  std::map<std::string, std::vector<int>> skipped;
  int able = experiment.setup.clients;
  for (int client = 0; client < experiment.setup.clients; ++client) {
    std::optional<std::string> why = experiment.why_untrainable(client, 0);
    for (int stage = 1; why && stage < experiment.schedule.stages(client); ++stage)
      why = experiment.why_untrainable(client, stage);
    if (why) {
      skipped[*why].push_back(client);
      --able;
    }
  }
  if (able == 0) {
    throw InputError("no client can train; of client 0, {}. Use more data or fewer clients",
                     experiment.why_untrainable(0, 0).value_or(""));
  }
  constexpr size_t kMostNamed = 10;
  for (const auto& [why, clients] : skipped) {
    const size_t named = std::min(kMostNamed, clients.size());
    experiment.warnings.push_back(
        fmt::format("{}client {}{} will be skipped: {}", clients.size() > 1 ? "each " : "",
                    fmt::join(std::span(clients).first(named), ", "),
                    named < clients.size() ? fmt::format(" and {} more", clients.size() - named) : "", why));
  }
}

}  // namespace

View Experiment::held_out(int client, int stage) const {
  if (!split.common_validation.empty()) return {scene.data, split.common_validation};
  return {scene.data, split.in_stages(split.shares[client].validation, stage, stage)};
}

std::optional<std::string> Experiment::why_untrainable(int client, int stage) const {
  const int64_t samples = training_data(client, stage, stage).size();
  if (schedule.most_stages() > 1 && samples < 2) return "its stage has fewer than two training samples";
  return medley::why_untrainable(setup.network_of(client), samples);
}

int Experiment::cohort_size() const {
  return std::max(1, static_cast<int>(part_of(setup.clients, config()[options::kParticipation])));
}

Experiment prepare(Config config, const Methods& methods) {
  Corpus corpus = load_configured_data(config);
  Split split = partition(corpus, config, config[options::kSeed], config[options::kBatch], corpus.warnings);
  return prepare(std::move(config), methods, std::move(corpus), std::move(split));
}

Experiment prepare(Config config, const Methods& methods, Corpus corpus, Split split, const Past& past) {
  Arrays total;
  for (const Share& share : split.shares) {
    for (const auto& [name, part] : survey(corpus, share, config)) {
      const auto [sum, first] = total.emplace(name, part);
      if (!first) sum->second = to_array(to_host_tensor(sum->second) + to_host_tensor(part));
    }
  }
  corpus = fitted(std::move(corpus), split, total, config);
  kernels::active_isa();  // A bad MEDLEY_ISA is bad input too, and a good one must hold before any vector code runs.
  const Method& method = method_of(config, methods);
  const Dataset& data = *corpus.data;
  Setup setup{.config = std::move(config), .classes = data.classes, .clients = static_cast<int>(split.shares.size())};
  setup.classes = std::max(setup.classes, setup.config[options::kMostClasses]);
  setup.seed = setup.config[options::kSeed];
  setup.type = data.type();
  setup.networks = configured_networks(setup.config, setup.type, setup.classes, setup.clients);
  setup.pretrained = load_pretrained(setup.config, setup.networks);
  setup.executor = choose_executor(setup.config, setup.networks);
  setup.features = common_width(setup, method);
  setup.images = !data.why_not_images();
  setup.has_held_out = !split.common_validation.empty();
  for (const Share& share : split.shares) {
    setup.most_samples = std::max(setup.most_samples, std::ssize(share.train));
    setup.has_held_out |= !share.validation.empty();
  }
  check_training(setup.config, setup.networks, data);
  Schedule schedule(setup.config, setup.clients, setup.config[options::kRounds], past);
  Scene scene = make_scene(corpus, split, setup.config, setup.seed);
  setup.public_data = scene.public_data;
  if (!method.any_head && std::ranges::max(setup.config[options::kHeads]) > 0) {
    setup.config.refuse(options::kHeads,
                        fmt::format("{} needs linear heads; fedktl, fedproto and local do not", method.name));
  }
  if (method.generator) setup.generator = method.generator(setup);

  Protocol protocol = with_training(method.protocol(setup), setup.config);
  std::vector<Exam> exams = exams_for(split, scene, schedule, setup.config);
  std::vector<std::string> warnings = corpus.warnings;
  Experiment experiment{.setup = std::move(setup),
                        .method = method,
                        .protocol = std::move(protocol),
                        .corpus = std::move(corpus),
                        .split = std::move(split),
                        .scene = std::move(scene),
                        .schedule = std::move(schedule),
                        .exams = std::move(exams),
                        .warnings = std::move(warnings)};
  check_clients(experiment);
  return experiment;
}

}  // namespace medley
