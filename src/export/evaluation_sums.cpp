#include "export/evaluation_sums.h"

#include "core/schema.h"

namespace medley {
namespace {

constexpr const char* kScored = "scored";  // the samples, and those that were predicted rightly
constexpr const char* kStatisticSums = "statistics";
constexpr const char* kConfusionCounts = "confusion";  // by the predicted class from −1, then the true one
constexpr const char* kForSettings = "for_settings";
constexpr const char* kHistograms = "histograms";

}  // namespace

EvaluationSums::EvaluationSums(const Exported& model)
    : task_(task_of(model.preprocessing)),
      target_(target_of(model)),
      subgroups_(target_of(model.preprocessing).subgroups),
      predictor_(model.origin.value("predictor", "")),
      analysis_(analysis_for(task_, target_, model.thresholds)) {}

int64_t EvaluationSums::confused_classes() const {
  constexpr int64_t kMostClasses = 300;
  return task_ == TaskKind::kClassification && std::ssize(target_.names) <= kMostClasses ? std::ssize(target_.names)
                                                                                         : 0;
}

Schema EvaluationSums::first_schema() const {
  return {counts(kScored, {2}), metrics(kStatisticSums, {task_for(task_).sums_size(std::ssize(target_.names))}),
          counts(kConfusionCounts, {confused_classes() + 1, confused_classes()}),
          metrics(kForSettings, {analysis_ ? analysis_->sizes().first_sums : 0})};
}

Arrays EvaluationSums::first(const ScoredRows& rows) const {
  Arrays sums = zeros_for(first_schema());
  sums[kScored] = Array::from(Rows{rows.data.size(), rows.right});
  std::ranges::copy(rows.statistics.sums, sums[kStatisticSums].values<double>().begin());
  for (const auto& [cell, count] : rows.statistics.counts) {
    if (confused_classes() > 0)
      sums[kConfusionCounts].values<int64_t>()[(cell.second + 1) * confused_classes() + cell.first] = count;
  }
  if (!analysis_) return sums;
  const Scored test = Scored::by(rows.scores, rows.data, target_);
  sums[kForSettings] =
      Array::from(analysis_->first_sums(test, {test.scores.narrow(0, 0, 0), test.targets.narrow(0, 0, 0)}));
  return sums;
}

Numbers EvaluationSums::settings(const Arrays& first_total) const {
  return analysis_->settings(first_total.at(kForSettings).values<double>());
}

Schema EvaluationSums::second_schema() const {
  if (!analysis_) return {};
  return {
      {kHistograms, Content::kStatistics, DType::kFloat64, {(1 + std::ssize(subgroups_)) * analysis_->sizes().sums}}};
}

Arrays EvaluationSums::second(const ScoredRows& rows, Sum settings) const {
  return {{kHistograms, Array::from(analysis_->sums_by_subgroup(Scored::by(rows.scores, rows.data, target_), settings,
                                                                subgroups_.size()))}};
}

ModelEvaluation EvaluationSums::evaluation(const Arrays& first_total, const Arrays& second_total, Sum settings) const {
  const Sum sums = first_total.at(kStatisticSums).values<double>();
  Statistics statistics{.sums = {sums.begin(), sums.end()}};
  int64_t cell = 0;
  for (const int64_t count : first_total.at(kConfusionCounts).values<int64_t>()) {
    if (count > 0) statistics.counts[{cell % confused_classes(), cell / confused_classes() - 1}] = count;
    ++cell;
  }
  const std::span<const int64_t> scored = first_total.at(kScored).values<int64_t>();
  const Task& task = task_for(task_);
  ModelEvaluation found{.task = std::string(task.name()),
                        .samples = scored[0],
                        .scores = {.measures = task.measures(statistics, target_)}};
  if (task_ == TaskKind::kClassification)
    found.scores.accuracy = static_cast<double>(scored[1]) / static_cast<double>(scored[0]);
  if (second_total.empty()) return found;
  Performance& performance = found.performance.emplace(
      analysis_->performance(second_total.at(kHistograms).values<double>(), settings, subgroups_));
  performance.task = found.task;
  performance.predictor = predictor_;
  return found;
}

void EvaluationSums::add_site(const std::string& name, const Arrays& second, Sum settings,
                              Performance& performance) const {
  analysis_->add_site(name, second.at(kHistograms).values<double>(), settings, performance);
}

NoisyEvaluation::NoisyEvaluation(const Exported& model, const Config& config, int64_t sharers)
    : scores_(task_of(model.preprocessing), std::ssize(model.classes)),
      noise_(privacy::noise_on({scores_.field()}, privacy::release_for(config, 1), sharers)),
      scale_(target_of(model).scale) {
  if (task_of(model.preprocessing) == TaskKind::kSurvival)
    throw InputError("a C-index compares each patient with all the others, so it cannot be evaluated with noise");
}

Arrays NoisyEvaluation::of(const ScoredRows& rows) const {
  privacy::Entropy entropy;
  const Tensor sums = scores_.sums(rows.scores, rows.data, Numbers(rows.data.size(), 1));
  return {{schema().front().name, to_array(noise_.in_steps(sums, entropy))}};
}

Tensor NoisyEvaluation::values(const Arrays& total) const {
  return to_tensor(total.at(schema().front().name)).to(at::kDouble) * noise_.step();
}

}  // namespace medley
