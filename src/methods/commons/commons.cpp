#include "methods/commons/commons.h"

#include <cmath>

#include "core/text.h"
#include "data/options.h"
#include "data/privacy_unit.h"
#include "data/reading_options.h"
#include "methods/commons/feature_maps.h"
#include "methods/commons/learner.h"
#include "methods/commons/mixture.h"
#include "methods/commons/noisy/noisy_fit.h"
#include "methods/commons/options.h"
#include "methods/commons/regression/pooled_regression.h"
#include "methods/table.h"

namespace medley {
namespace commons {
namespace {

bool pools_with_noise(const Config& config) { return protects_patients(config) && config[kPool]; }

void resolve(Config& config) {
  // Under noise the pooled model uses no validation rows, so they are set aside only for a site's own mixture.
  if (config[options::kCommonValidation] == 0 && (config[kOwn] || !pools_with_noise(config)))
    config.set_default(options::kValidationFraction, 0.1);
  if (!config[kPool] && !config[kOwn])
    config.refuse(kOwn, "with method.commons.pool = false too, a site would have no model at all");
  if (task_in(config) != TaskKind::kClassification) return resolve_regression(config);
  if (config.given(kPenalties)) config.refuse(kPenalties, "classification takes one method.commons.penalty");
}

std::string revealed_by_sums(const Setup& setup) {
  const std::string width = with_commas(setup.feature_map->width());
  if (setup.task != TaskKind::kClassification) {
    return fmt::format(
        "the gradients and Hessians of the training rows, of each fifth of them, and of the validation rows. Where any "
        "of those are fewer than the {} features, anyone who has a record can tell almost for certain whether it is "
        "among them",
        width);
  }
  if (setup.type.modality == Modality::kText)
    return "how many texts in each class hold each word, so a rare word can give away a text";
  return fmt::format(
      "the number of rows and their mean features in each class, and the Gram matrices of the training rows and of "
      "the validation rows. Where either are fewer than the {} features, anyone who has a record can tell almost "
      "for certain whether it is among them",
      width);
}

std::string disclosure(const Setup& setup) {
  const std::string revealed = revealed_by_sums(setup);
  if (setup.fewest_in_a_sum == 1) {
    return fmt::format(
        "The sums are not masked, so the server sees each site's own: {}. With 3 or more sites, "
        "privacy.secure_aggregation = true lets it see only their total{}",
        revealed, setup.task == TaskKind::kClassification ? ". `medley audit` measures the leak" : "");
  }
  return fmt::format(
      "The sums are masked, so the server sees only totals over {} or more sites. For such a group it learns {}",
      setup.fewest_in_a_sum, revealed);
}

Protocol classification_protocol(const Setup& setup) {
  const Config& config = setup.config;
  Step train{.name = kTrain};
  if (config[kOwn]) train.losses = {kCrossEntropy};
  if (!config[kPool]) return {.steps = {train}, .predictors = {kPersonal, kOwnNetworkName}};

  const Problem problem = Problem::of(setup);
  const Field stages = counts("stages", {setup.clients});
  const Field regrets = metrics("regrets", {mixtures().size(0)});
  Schema sums = sums_schema(problem);
  sums.push_back(stages);
  train.down = {weights("heads", problem.heads(kFits)), counts("counts", {kFits, problem.classes}),
                labels("logistic", DType::kBool, {})};
  if (config[kOwn]) train.up = summed({regrets});

  Protocol all{.steps = {{.name = kAttend, .down = {metrics("checksum", {})}, .up = summed({stages})},
                         {.name = kSums, .up = summed(sums)}},
               .for_evaluation = train.down,
               .predictors = {kPersonal, kCommonPrior, kCommon, kBalanced},
               .global_predictor = kBalanced};
  std::ranges::copy(learner_steps(problem), std::back_inserter(all.steps));
  all.steps.push_back(train);
  all.for_evaluation.push_back(regrets);
  if (problem.coefficients)
    all.for_evaluation.push_back(
        {kCoefficients, Content::kWeights, DType::kFloat64, {2, setup.classes, problem.width}});
  if (config[kOwn]) {
    all.baselines = {kAlonePredictor, kOwnNetworkName};
    all.predictors.insert(all.predictors.end(), all.baselines.begin(), all.baselines.end());
  }
  return all;
}

// The predictors stay, and the steps are others.
Protocol with_noise(Protocol all, const Setup& setup) {
  if (setup.config[options::kParticipation] < 1)
    setup.config.refuse(options::kParticipation, "under noise every sum of commons is over all sites");
  all.for_evaluation = noisy_model_schema(setup);
  all.steps = NoisyProblem::of(setup).steps(setup);
  all.steps.push_back({.name = kTrain, .down = all.for_evaluation});
  all.common_predictor = kCommon;
  return all;
}

Protocol protocol(const Setup& setup) {
  const Config& config = setup.config;
  Protocol all = setup.task == TaskKind::kClassification ? classification_protocol(setup) : regression_protocol(setup);
  if (!config[kPool]) return all;
  if (pools_with_noise(config)) return with_noise(std::move(all), setup);
  if (setup.fewest_in_a_sum > 1 && setup.type.modality == Modality::kTable &&
      config[options::kScaling] == Scope::kNone) {
    config.refuse(options::kScaling, "masked sums have a fixed precision, so commons needs the columns standardised");
  }
  all.disclosure = disclosure(setup);
  all.common_predictor = kCommon;
  return all;
}

}  // namespace

void require_same_map(double own, double servers) {
  if (std::abs(own - servers) <= 1e-4 * servers) return;
  throw InputError(
      "this site's fixed features are not the server's, so their sums would not add up. Give both the same release "
      "of medley, and the same weights for method.commons.backbone");
}

double checksum_of(const FeatureMap& map) {
  double sum = 0;
  for (const Tensor& tensor : map.model().tensors()) sum += tensor.abs().sum(at::kDouble).item<double>();
  return sum;
}

}  // namespace commons

Method commons_method() {
  using namespace commons;
  return {
      .name = "commons",
      .summary = "Fits the pooled model on fixed features from sums; each site adds its prior and its own network",
      .options = {&kPool, &kOwn, &kBackbone, &kBackboneSize, &kWidth, &kMirror, &kShrinkage, &kTemperature, &kRefine,
                  &kPenalty, &kPenalties, &kSteps},
      .resolve = resolve,
      .protocol = protocol,
      .server = [](const Setup& s) { return pools_with_noise(s.config) ? make_noisy_server(s) : make_server(s); },
      .client =
          [](const Setup& s) { return pools_with_noise(s.config) ? make_noisy_site(s, make_site(s)) : make_site(s); },
      .any_width = true,
      .any_head = true,
      .feature_map = configured_feature_map,
      .exact_sums = true,
      .safeguards_itself = true,
      .any_task = true,
      .bounded_sums = true};
}

}  // namespace medley
