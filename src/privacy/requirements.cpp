#include "privacy/requirements.h"

#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "data/split/partition.h"
#include "privacy/allocation.h"
#include "privacy/options.h"

namespace medley::privacy {
namespace {

using namespace options;

void require_accountable(const Config& config, const Method& method, const Methods& methods) {
  if (method.bounded_sums || method.private_epochs) return;
  Names able;
  for (const Method& other : methods) {
    if (other.bounded_sums || other.private_epochs) able.push_back(other.name);
  }
  config.refuse(
      kPrivacyUnit,
      fmt::format("{} uses a site's samples outside plain training, as for prototypes, scores or loss terms of "
                  "its own, and what one sample adds to those is not bounded. These can be accounted for: {}",
                  method.name, fmt::join(able, ", ")));
}

void resolve_dp_sgd(Setup& setup, const Method& method) {
  Config& config = setup.config;
  for (const auto& network : setup.networks) {
    if (!network->has_batch_norm()) continue;
    config.refuse(kPrivacyUnit,
                  fmt::format("{} has batch norm, through which each sample changes the gradients of all the others. "
                              "Choose a network without it, such as cnn4, or with group norm",
                              network->name()));
  }
  const auto refuse_if = [&](bool set, const Declaration& option, std::string_view why) {
    if (set) config.refuse(option, why);
  };
  refuse_if(config[kObjective] == Objective::kRobust, kObjective,
            "its contrastive terms mix a batch's samples, so DP-SGD cannot clip each one's gradient");
  refuse_if(config[kBalanceClasses], kBalanceClasses,
            "each sample would change the weights of all the others, which DP-SGD cannot account for");
  refuse_if(config[kSafeguard], kSafeguard, "it trains and chooses without noise, which DP-SGD does not cover");
  refuse_if(config[kPretrainEpochs] > 0, kPretrainEpochs, "DP-SGD does not cover pre-training. Use more rounds");

  const int64_t epochs = method.private_epochs(config);
  const Releases others = beside_training(config, may_survey(setup.type, setup.task));
  if (!config.given(kNoise)) {
    const double noise =
        noise_for(training_for(config, epochs * setup.rounds), others, config[kEpsilon], config[kDelta]);
    refuse_if(noise > kNoise.allowed.high, kEpsilon,
              "so small a budget would need noise of over a million times the clip");
    config.set(kNoise, std::max(noise, kNoise.allowed.low));
  }
  const double first = epsilon_of(with(others, training_for(config, epochs)), config[kDelta]);
  refuse_if(
      first > config[kEpsilon], kEpsilon,
      fmt::format("a single round with privacy.noise = {} costs ε = {:.3g}. Raise either", config[kNoise], first));
}

}  // namespace

void set_patient_defaults(Config& config, const Method& method) {
  if (!protects_patients(config) || !method.private_epochs) return;
  config.set_default(kPretrainEpochs, int64_t{0});
  config.set_default(kOptimizer, "sgd");
  // A step has far more samples than usual, and their gradients are shortened.
  if (config[kOptimizer] == OptimizerKind::kSgd) config.set_default(kRate, 0.5);
}

void require_fit_data(const Config& config, const Corpus& corpus) {
  if (!protects_patients(config)) return;
  release_for(config, 1);
  if (!has_second_rules(config)) config.refuse(kRules, "only the newest rules protect records and groups");
  const bool by_group = privacy_unit(config) == "group";
  if (by_group && corpus.data->groups.empty())
    config.refuse(kPrivacyUnit, "name the column that tells whose each row is, in split.group");
  if (!by_group && std::ranges::any_of(corpus.overlaps, [](int64_t windows) { return windows > 0; })) {
    config.refuse(kPrivacyUnit,
                  R"(the windows overlap, so a reading is in several records. Use "group", or windows that do not)");
  }
  const Modality modality = corpus.data->modality;
  if ((modality == Modality::kTable || modality == Modality::kSensor) && corpus.preparation &&
      corpus.preparation->raw && scales_at_each_client(config)) {
    config.refuse(config[kSendsSurvey] ? static_cast<const Declaration&>(kScaling) : kSendsSurvey,
                  R"(scaled by a site's own rows, each row would change all the others. Keep the survey, which the )"
                  R"(budget covers, and data.scaling = "shared", or set that to "none")");
  }
}

void resolve_for_patients(Setup& setup, const Method& method, const Methods& methods) {
  const Config& config = setup.config;
  const auto refuse_if = [&](bool set, const Declaration& option, std::string_view why) {
    if (set) config.refuse(option, why);
  };
  if (!protects_patients(config)) {
    for (const Declaration* option : Declarations{&kColluding, &kSampling})
      refuse_if(config.given(*option), *option, R"(it is for privacy.unit = "record" or "group")");
    return;
  }
  release_for(config, 1);
  require_accountable(config, method, methods);
  refuse_if(
      setup.task == TaskKind::kSurvival, kPrivacyUnit,
      "in Cox's likelihood a patient is in the risk set of every earlier event, so what one adds to a gradient is "
      "not bounded. Predict the outcome at a fixed time as a class instead");
  refuse_if(has_stages(config), kStages, "stages are dealt by the labels of all rows, which no budget covers");
  refuse_if(config[kNoiseAtServer], kNoiseAtServer,
            "patients' noise is added at the sites. privacy.secure_aggregation lets them share it out");
  refuse_if(config.given(kReleases), kReleases, R"(it is for privacy.unit = "site")");
  refuse_if(config.given(kColluding) && config[kSecureSum] && config[kColluding] >= config[kThreshold], kColluding,
            "so many sites could take the masks off. It must be below privacy.threshold");
  if (!method.bounded_sums) return resolve_dp_sgd(setup, method);
  const std::string why = fmt::format("it is for DP-SGD, and {} bounds its own sums", method.name);
  refuse_if(config.given(kNoise), kNoise, why);
  refuse_if(config[kClip] != std::get<double>(kClip.fallback), kClip, why);
}

}  // namespace medley::privacy
