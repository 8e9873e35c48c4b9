#include "federation/plan/plan.h"

#include "core/memory/memory.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/tables/spellings.h"
#include "federation/plan/networks.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "federation/server/aggregation.h"
#include "kernels/isa.h"
#include "medley/errors.h"
#include "methods/safeguard.h"
#include "privacy/options.h"
#include "privacy/protection.h"
#include "privacy/requirements.h"

namespace medley {
namespace {

// A name that the data gives stays.
void name_clients(const Names& names, std::vector<ClientSummary>& clients) {
  for (size_t i = 0; names.size() == clients.size() && i < names.size(); ++i) {
    if (clients[i].name == std::to_string(i) || clients[i].name == fmt::format("site-{}", i))
      clients[i].name = names[i];
  }
}

void check_networks(const Setup& setup, const Method& method, const Methods& methods) {
  const Config& config = setup.config;
  for (const auto& network : setup.networks) {
    if (network->has_batch_norm() && config[options::kBatch] == 1) {
      config.refuse(options::kBatch, fmt::format("{} has batch norm, which needs at least 2", network->name()));
    }
    if (method.any_head || network->features() + 1 == network->last()) continue;
    Names able;
    for (const Method& other : methods) {
      if (other.any_head) able.push_back(other.name);
    }
    const std::string why = fmt::format("{} needs linear heads; {} do not", method.name, fmt::join(able, ", "));
    if (config.given(options::kHeads)) config.refuse(options::kHeads, why);
    throw InputError("the head of {} has a hidden layer. {}", network->name(), why);
  }
}

void check_patience(const Setup& setup, const Schedule& schedule) {
  const Config& config = setup.config;
  if (config[options::kPatience] == 0) return;
  const auto refuse_if = [&](bool unfit, std::string_view why) {
    if (unfit) config.refuse(options::kPatience, why);
  };
  refuse_if(!setup.has_held_out, "stopping early needs validation data. Set split.validation_fraction, say to 0.1");
  refuse_if(has_noise(config), "scores on validation data are not covered by the noise, so they may not steer the run");
  refuse_if(schedule.most_stages() > schedule.passes(),
            "scores fall when a new stage begins, so the run would stop before its last");
  refuse_if(config[options::kEvaluateClients] != Evaluated::kAll && cohort_of(setup.clients, config) < setup.clients,
            R"(scores of different clients do not compare. Set evaluate.clients to "all")");
}

// A budget is spread over one upload a round, unless the config says otherwise.
Names privacy_warnings(const Protocol& protocol, bool spread_by_default) {
  const auto for_each_batch = [](const Step& step) {
    return privacy::is_release(step) && std::ranges::any_of(step.up.schema.front().shape, &Extent::bounded);
  };
  if (!spread_by_default || (std::ranges::count_if(protocol.steps, privacy::is_release) < 2 &&
                             std::ranges::none_of(protocol.steps, for_each_batch)))
    return {};
  return {
      "this method uploads more often than once a round, so the privacy budget will run out early. Set "
      "privacy.releases to the number of uploads that it should last for"};
}

// A config may hold the keys of several methods, to compare them. If it names none, its writer probably forgot to.
Names unnamed_method_warnings(const Config& config, const Methods& methods) {
  if (config.given(options::kMethod)) return {};
  const auto is_given = [&](const Declaration* option) { return config.given(*option); };
  Names warnings;
  for (const Method& method : methods) {
    const auto found = std::ranges::find_if(method.options, is_given);
    if (method.name == config[options::kMethod] || found == method.options.end()) continue;
    warnings.push_back(fmt::format("{} has no effect: method.name is not set, so the method is {}. Set it to \"{}\"",
                                   (*found)->key, config[options::kMethod], method.name));
  }
  return warnings;
}

void require_plain_sums(const Config& config, const Method& method) {
  if (!method.exact_sums) return;
  const auto refuse_if = [&](bool set, const Declaration& option, std::string_view what) {
    if (set)
      config.refuse(option, fmt::format("{} solves for its model from exact sums, which {} would spoil. "
                                        "privacy.secure_aggregation hides them and keeps them exact",
                                        method.name, what));
  };
  for (const Declaration* option : Declarations{&options::kEpsilon, &options::kNoise}) {
    if (!config.given(*option) || protects_patients(config)) continue;
    config.refuse(
        *option,
        fmt::format(
            R"({} solves for its model from exact sums, which noise for a whole site would spoil. privacy.unit = "record" protects each patient, and privacy.secure_aggregation hides the sums)",
            method.name));
  }
  refuse_if(RobustSum::is_wanted(config), options::kAggregationRule, "a median or a trimmed mean");
  refuse_if(config[options::kClipNorm] > 0, options::kClipNorm, "clipping");
}

// The rest is for the data, the clients and the server.
int64_t memory_for_features(const Config& config) {
  return parse_size(config[options::kMemory]).value_or(available_memory()) / 3;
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
Protocol with_training(Protocol protocol, const Config& config, const Task& task) {
  const Names terms = objective_names(TrainSettings::from(config));
  for (Step& step : protocol.steps) {
    const auto found = std::ranges::find(step.losses, kCrossEntropy);
    if (found != step.losses.end()) step.losses.insert(found + 1, terms.begin() + 1, terms.end());
  }
  if (config[options::kPretrainEpochs] > 0) {
    protocol.steps.push_back(
        {.name = kPretrain,
         .losses = has_noise(config) ? Names() : objective_names(TrainSettings::for_pretraining(config))});
  }
  for (Step& step : protocol.steps) std::ranges::replace(step.losses, std::string(kCrossEntropy), task.loss_name());
  return protocol;
}

std::optional<int64_t> positive_among(const Names& classes, const Config& config) {
  if (!config.given(options::kPositive)) return classes.size() == 2 ? std::optional<int64_t>(1) : std::nullopt;
  const std::string& name = config[options::kPositive];
  const Spellings spellings(Reading::from(config));
  const auto found = std::ranges::find(classes, spellings.label_key(name),
                                       [&](const std::string& each) { return spellings.label_key(each); });
  if (found == classes.end()) config.refuse(options::kPositive, "there is no such class; " + suggest(name, classes));
  return found - classes.begin();
}

}  // namespace

const std::string& Plan::covered_predictor() const {
  return protocol.common_predictor.empty() ? protocol.predictors.front() : protocol.common_predictor;
}

bool Plan::covers(const std::string& predictor) const {
  if (!has_noise(config())) return false;
  return (protects_patients(config()) && method.private_epochs) || predictor == protocol.common_predictor;
}

int cohort_of(int clients, const Config& config) {
  return std::max(1, static_cast<int>(part_of(clients, config[options::kParticipation])));
}

int Plan::cohort_size() const { return cohort_of(setup.clients, config()); }

Names Plan::notices() const {
  Names lines;
  if (!config().given(options::kMethod))
    lines.push_back(
        fmt::format(R"(method.name is not set, so this is {}. Most sites gain more from "commons")", method.name));
  if (config().given(options::kRules) && config()[options::kRules] < kNewestRules) {
    lines.push_back(
        fmt::format("the files are read as an earlier release read them, under data.rules = {}. "
                    "docs/data.md lists what a new run or kit would read differently",
                    config()[options::kRules]));
  }
  return lines;
}

std::string Plan::executor_name() const { return on_gpu() ? "torch" : executors_of(setup); }

Plan plan_for(Config config, const Methods& methods, DataSummary data_summary, View public_data, Networks networks,
              const Past& past) {
  kernels::active_isa();  // A bad MEDLEY_ISA is bad input too, and a good one must hold before any vector code runs.
  const int clients = static_cast<int>(data_summary.clients.size());
  const bool spread_by_default =
      config.given(options::kEpsilon) && !has_noise(config) && !config.given(options::kReleases);
  require_plain_sums(config, method_of(config, methods));
  privacy::resolve(config, method_of(config, methods), config[options::kRounds], cohort_of(clients, config));
  check_aggregation(config);
  const Method method = privacy::protect(safeguarded(method_of(config, methods), config), config);
  Setup setup{.config = std::move(config), .clients = clients};
  setup.task = data_summary.task;
  setup.classes = task_for(setup.task).head_width(data_summary.class_names, setup.config[options::kMostClasses]);
  setup.seed = setup.config[options::kSeed];
  setup.rounds = setup.config[options::kRounds];
  setup.type = data_summary.type;
  setup.images = data_summary.images;
  setup.public_data = std::move(public_data);
  for (const ClientSummary& client : data_summary.clients) {
    setup.most_samples = std::max(setup.most_samples, client.train_samples);
    setup.has_held_out |= client.validation_samples > 0;
  }
  if (const std::optional<ClientSummary>& pooled = data_summary.pooled) {
    setup.most_samples = std::max(setup.most_samples, (pooled->train_samples + clients - 1) / clients);
    setup.has_held_out |= pooled->validation_samples > 0;
  }
  name_clients(setup.config[options::kSiteNames], data_summary.clients);
  Names warnings = set_up_networks(setup, std::move(networks), memory_for_features(setup.config));
  setup.features = common_width(setup, method);
  check_networks(setup, method, methods);
  privacy::resolve_for_patients(setup, method, methods);
  if (protects_patients(setup.config) && setup.config[options::kPrecision] == Precision::kBfloat16)
    setup.config.refuse(options::kPrecision, "its rounding would let one sample move a sum by more than the clip");
  Schedule schedule(setup.config, setup.clients, setup.config[options::kRounds], past);
  check_patience(setup, schedule);
  if (method.generator) setup.generator = method.generator(setup);
  if (setup.config[options::kSecureSum]) setup.fewest_in_a_sum = setup.config[options::kThreshold];
  if (method.feature_map) setup.feature_map = method.feature_map(setup, memory_for_features(setup.config));

  Protocol protocol = with_training(method.protocol(setup), setup.config, task_for(setup.task));
  std::vector<EvaluationSet> evaluation_sets = evaluation_sets_for(data_summary, schedule, setup.config);
  std::ranges::copy(privacy_warnings(protocol, spread_by_default), std::back_inserter(warnings));
  if (const std::optional<std::string> text = schedule_warning(setup.config, setup.rounds)) warnings.push_back(*text);
  std::ranges::copy(unnamed_method_warnings(setup.config, methods), std::back_inserter(warnings));
  if (setup.config[options::kPrecision] == Precision::kBfloat16 && !on_gpu() && !kernels::multiplies_bfloat16()) {
    warnings.emplace_back("this CPU has no instructions for bfloat16, so runtime.precision = \"fp32\" would be faster");
  }
  const std::optional<int64_t> positive =
      setup.task == TaskKind::kClassification ? positive_among(data_summary.class_names, setup.config) : std::nullopt;
  return {.setup = std::move(setup),
          .method = method,
          .protocol = std::move(protocol),
          .data_summary = std::move(data_summary),
          .schedule = std::move(schedule),
          .evaluation_sets = std::move(evaluation_sets),
          .warnings = std::move(warnings),
          .positive = positive};
}

}  // namespace medley
