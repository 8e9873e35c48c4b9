#include "federation/wire/wire.h"

#include "core/schema.h"
#include "data/reading.h"
#include "federation/client/evaluation.h"
#include "federation/client/patient_privacy.h"
#include "federation/client/performance_sums.h"
#include "medley/errors.h"
#include "privacy/masks.h"
#include "privacy/options.h"

namespace medley::wire {
namespace {

bool has_negative(const Array& array) {
  const auto any = [](auto values) { return std::ranges::any_of(values, [](auto value) { return value < 0; }); };
  if (array.dtype() == DType::kInt64) return any(array.values<int64_t>());
  if (array.dtype() == DType::kFloat32) return any(array.values<float>());
  return array.dtype() == DType::kFloat64 && any(array.values<double>());
}

}  // namespace

bool may_mask_evaluation(const Config& config) {
  return config[options::kSecureSum] && !has_noise(config) && has_second_rules(config);
}

privacy::MaskedStep masked_evaluation(const Plan& plan, const Step& evaluation) {
  return {.name = evaluation.name + kSummed,
          .fields = evaluation.name == kEvaluate
                        ? Schema{metrics(kEvaluationSums, {std::ssize(as_sums(no_counts(plan), plan))})}
                        : evaluation.up.schema,
          .clients = plan.setup.clients,
          .threshold = plan.config()[options::kThreshold]};
}

privacy::MaskedStep masked_noisy_scores(const Plan& plan) {
  return {.name = kNoisyScores,
          .fields = noisy_scores_step(plan).value_or(Step()).up.schema,
          .clients = plan.setup.clients,
          .threshold = plan.config()[options::kThreshold],
          .width = privacy::Width::kExact};
}

std::string evaluation_behind(const std::string& step) {
  const std::string plain = step.substr(0, step.find(kSummed));
  return plain == kEvaluate || plain == kPerformanceSettings || plain == kPerformance ? plain : "";
}

std::vector<Step> all_steps(const Plan& plan) {
  std::vector<Step> evaluations = performance_steps(plan);
  evaluations.insert(
      evaluations.begin(),
      {.name = kEvaluate, .down = plan.protocol.for_evaluation, .up = individual(evaluation_schema(plan))});
  std::vector<Step> steps = plan.protocol.steps;
  for (const Step& step : evaluations) {
    steps.push_back(step);
    if (!may_mask_evaluation(plan.config())) continue;
    std::ranges::copy(masked_evaluation(plan, step).steps(step.down), std::back_inserter(steps));
  }
  if (const std::optional<Step> scores = noisy_scores_step(plan)) {
    std::ranges::copy(
        plan.config()[options::kSecureSum] ? masked_noisy_scores(plan).steps(scores->down) : std::vector{*scores},
        std::back_inserter(steps));
  }
  return steps;
}

const Step& find_step(const std::vector<Step>& steps, const std::string& name, const std::string& method) {
  const auto found = std::ranges::find(steps, name, &Step::name);
  if (found == steps.end()) throw RunError("{}: the protocol declares no step \"{}\"", method, name);
  return *found;
}

Schema report_schema(const Step& step) {
  if (step.losses.empty()) return {};
  return {{kLosses, Content::kMetrics, DType::kFloat64, {std::ssize(step.losses)}}};
}

void check_response(const Response& response, const Step& step, const std::string& architecture,
                    const std::string& sender) {
  const bool skipped = !response.skipped.empty();
  if (!response.up.empty())
    check_message(response.up, skipped ? Schema() : schema_for(step.up.schema, architecture), sender);
  // A site's policy may keep its losses with it.
  if (!response.report.empty()) check_message(response.report, skipped ? Schema() : report_schema(step), sender);
}

void check_values(const Arrays& upload, const Step& step, int64_t classes) {
  for (const Field& field : step.up.schema) {
    const auto found = upload.find(field.name);
    if (found == upload.end() || field.name.starts_with("noisy/") || field.name.starts_with("masked/")) continue;
    const Array& array = found->second;
    const bool labels = field.content == Content::kLabels;
    if (labels && field.dtype == DType::kInt64 && field.shape.size() == 1 && field.shape.front().bounded) {
      for (const int64_t label : array.values<int64_t>()) {
        if (label >= 0 && label < classes) continue;
        throw RunError("it sent the label {} in \"{}\", and there are {} classes", label, field.name, classes);
      }
    }
    if ((labels || field.content == Content::kCounts || field.name == step.up.weight) && has_negative(array)) {
      throw RunError("it sent a negative number in \"{}\"", field.name);
    }
  }
}

}  // namespace medley::wire
