#include "runtime/experiment.h"

#include <cmath>

#include "core/error.h"
#include "data/options.h"
#include "data/partition.h"
#include "kernels/isa.h"
#include "runtime/options.h"

namespace medley {
namespace {

void check_training(const Config& config, const Networks& networks) {
  if (config[options::kOptimizer] != OptimizerKind::kSgd && config[options::kMomentum] != 0) {
    config.refuse(options::kMomentum, "only train.optimizer = \"sgd\" has this setting");
  }
  for (const auto& network : networks) {
    if (network->has_batch_norm() && config[options::kBatch] == 1) {
      config.refuse(options::kBatch, fmt::format("{} has batch norm, which needs at least 2", network->name()));
    }
  }
}

// Warns of the clients that cannot train, a reason at a time, and refuses a federation in which nobody can.
void check_clients(Experiment& experiment) {
  std::map<std::string, std::vector<int>> skipped;
  int able = experiment.setup.clients;
  for (int client = 0; client < experiment.setup.clients; ++client) {
    if (const auto why = experiment.why_untrainable(client)) {
      skipped[*why].push_back(client);
      --able;
    }
  }
  if (able == 0) {
    throw InputError("no client can train; of client 0, {}. Use more data, fewer clients or a smaller train.batch",
                     experiment.why_untrainable(0).value_or(""));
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

std::optional<std::string> Experiment::why_untrainable(int client) const {
  return medley::why_untrainable(setup.network_of(client), std::ssize(shares[client].train),
                                 TrainSettings::from(config()));
}

int Experiment::cohort_size() const {
  return std::max(1, static_cast<int>(std::floor(config()[options::kParticipation] * setup.clients + 1e-6)));
}

Experiment prepare(Config config, const Methods& methods) {
  Corpus corpus = load_configured_data(config);
  std::vector<Share> shares =
      partition(corpus, config, config[options::kSeed], config[options::kBatch], corpus.warnings);
  return prepare(std::move(config), methods, std::move(corpus), std::move(shares));
}

Experiment prepare(Config config, const Methods& methods, Corpus corpus, std::vector<Share> shares) {
  kernels::active_isa();  // A bad MEDLEY_ISA is bad input too.
  Setup setup{.config = std::move(config), .classes = corpus.data->classes, .clients = static_cast<int>(shares.size())};
  setup.seed = setup.config[options::kSeed];
  setup.features = setup.config[options::kFeatures];
  setup.executor = setup.config[options::kExecutor];
  setup.networks = configured_networks(setup.config, corpus.data->sample_shape(), setup.classes, setup.clients);
  for (const Share& share : shares) setup.most_samples = std::max(setup.most_samples, std::ssize(share.train));
  check_training(setup.config, setup.networks);

  const Method& method = method_of(setup.config, methods);
  Protocol protocol = method.protocol(setup);
  std::vector<std::string> warnings = corpus.warnings;
  Experiment experiment{.setup = std::move(setup),
                        .method = method,
                        .protocol = std::move(protocol),
                        .corpus = std::move(corpus),
                        .shares = std::move(shares),
                        .warnings = std::move(warnings)};
  check_clients(experiment);
  return experiment;
}

}  // namespace medley
