#include "federation/client/performance_sums.h"

#include <ATen/ops/cat.h>

#include "data/reading_options.h"
#include "federation/plan/options.h"
#include "privacy/options.h"

namespace medley {

std::unique_ptr<Analysis> analysis_of(const Plan& plan) {
  constexpr int64_t kMostLabels = 100;  // Each adds 24 KiB to a client's answer, for each subgroup.
  const Config& config = plan.config();
  const bool usual = config[options::kMeasures] && !has_noise(config) && has_second_rules(config) &&
                     (plan.setup.task != TaskKind::kMultilabel || plan.setup.classes <= kMostLabels);
  const bool wanted = config.given(options::kCurves) ? config[options::kCurves] : usual;
  return wanted ? analysis_for(plan.setup.task, plan.target()) : nullptr;
}

std::vector<Step> performance_steps(const Plan& plan) {
  const std::unique_ptr<Analysis> analysis = analysis_of(plan);
  if (!analysis) return {};
  const Analysis::Sizes sizes = analysis->sizes();
  const int64_t groups = 1 + std::ssize(plan.config()[options::kSubgroups]);
  Schema down = plan.protocol.for_evaluation;
  down.push_back(metrics(kSettingsField, {sizes.settings}));
  return {{.name = kPerformanceSettings,
           .down = plan.protocol.for_evaluation,
           .up = individual({metrics(kEvaluationSums, {sizes.first_sums})})},
          {.name = kPerformance, .down = down, .up = individual({metrics(kEvaluationSums, {groups * sizes.sums})})}};
}

Tensor all_scores(const Predictor& predictor, const View& data, int64_t outputs) {
  std::vector<Tensor> batches{zeros({0, outputs}, DType::kFloat64)};
  Inference inference;
  for_each_prediction({predictor}, data, inference,
                      [&](size_t /*place*/, const Output& output, const Tensor& /*labels*/) {
                        batches.push_back(predictor.rule()->scores(output).to(at::kDouble));
                      });
  return at::cat(batches);
}

Arrays answer_performance(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
                          const std::string& name, Sum settings) {
  const auto own = std::ranges::find(predictors, name, &Predictor::name);
  if (own == predictors.end() || own->rule() == nullptr) return {};
  const auto scored = [&](const Predictor& predictor, size_t set) {
    const View data = experiment.rows_of(experiment.evaluation_sets[set], client, stage).data;
    return Scored::by(all_scores(predictor, data, experiment.setup.classes), data, experiment.target());
  };
  const std::unique_ptr<Analysis> analysis = analysis_of(experiment);
  if (!settings.empty()) {
    return {{kEvaluationSums, Array::from(analysis->sums_by_subgroup(
                                  scored(*own, 0), settings, experiment.config()[options::kSubgroups].size()))}};
  }
  Predictor tuning = *own;
  if (own->on_validation) tuning.decide = *own->on_validation;
  return {{kEvaluationSums, Array::from(analysis->first_sums(scored(*own, 0), scored(tuning, 1)))}};
}

Performance performance_from(const Plan& plan, Sum total, Sum settings, int round) {
  Performance found = analysis_of(plan)->performance(total, settings, plan.config()[options::kSubgroups]);
  found.task = plan.task().name();
  found.predictor = plan.protocol.predictors.front();
  found.round = round;
  if (plan.config().given(options::kSplitGroup))
    found.caveats.emplace_back(
        "The intervals of the measures take samples to be independent, so with split.group they may be far too "
        "narrow.");
  return found;
}

}  // namespace medley
