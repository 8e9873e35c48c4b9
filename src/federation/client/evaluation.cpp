#include "federation/client/evaluation.h"

#include <cmath>

#include "federation/client/performance_sums.h"
#include "federation/plan/options.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr const char* kAvailable = "available";  // bool [predictors]
constexpr const char* kMajority = "majority";    // int64: the test samples of the commonest training class
constexpr const char* kWins = "wins";            // int64 [baselines]: as in EvaluationCounts

std::string correct_in(const EvaluationSet& evaluation_set) {
  return evaluation_set.name + "/correct";
}  // int64 [predictors, parts]
std::string samples_in(const EvaluationSet& evaluation_set) {
  return evaluation_set.name + "/samples";
}  // int64 [parts]

// What the predictors made of one evaluation set.
class SetPredictions {
 public:
  // `scorer`, if there is one, is told what the predictor `measured` makes of it.
  SetPredictions(const std::vector<Predictor>& predictors, const View& data, size_t measured, Scorer* scorer,
                 Inference& inference)
      : data_(data), predicted_(predictors.size()) {
    if (data.size() == 0) return;
    for_each_prediction(predictors, data, inference, [&](size_t i, const Output& output, const Tensor& /*labels*/) {
      const bool scored = scorer != nullptr && i == measured;
      const Rule* rule = scored ? predictors[i].rule() : nullptr;
      const Tensor scores = rule == nullptr ? Tensor() : rule->scores(output);
      predicted_[i].push_back(rule == nullptr ? predictors[i].decide(output).to(at::kLong) : best_class(scores));
      if (scored) scorer->add(predicted_[i].back(), scores);
    });
  }

  std::vector<int64_t> predicted(size_t predictor) const { return joined<int64_t>(predicted_[predictor]); }

  int64_t wins(size_t predictor, size_t over) const {
    const std::vector<int64_t> first = predicted(predictor);
    const std::vector<int64_t> second = predicted(over);
    int64_t count = 0;
    for (int64_t i = 0; i < data_.size(); ++i) count += first[i] == data_.label(i) && second[i] != first[i] ? 1 : 0;
    return count;
  }

 private:
  const View& data_;
  std::vector<std::vector<Tensor>> predicted_;
};

// The place of each predictor among those of the protocol.
std::vector<int64_t> places_of(const std::vector<Predictor>& predictors, const Plan& plan) {
  const Names& names = plan.protocol.predictors;
  std::vector<int64_t> places;
  for (const Predictor& predictor : predictors) {
    places.push_back(std::ranges::find(names, predictor.name) - names.begin());
    if (places.back() == std::ssize(names)) {
      throw RunError("{}: the predictor \"{}\" is not declared", plan.method.name, predictor.name);
    }
  }
  return places;
}

std::vector<Predictor> without_validation_rows(std::vector<Predictor> predictors) {
  for (Predictor& predictor : predictors) {
    if (predictor.on_validation) predictor.decide = *predictor.on_validation;
  }
  return predictors;
}

Array wins_over_baselines(const SetPredictions& predictions, const std::vector<Predictor>& predictors,
                          const Protocol& protocol) {
  const auto index_of = [&](const std::string& name) -> size_t {
    return std::ranges::find(predictors, name, &Predictor::name) - predictors.begin();
  };
  const size_t own = index_of(protocol.predictors.front());
  std::vector<int64_t> wins;
  wins.reserve(protocol.baselines.size());
  for (const std::string& name : protocol.baselines)
    wins.push_back(std::max(own, index_of(name)) < predictors.size() ? predictions.wins(own, index_of(name)) : 0);
  return Array::from(wins);
}

int64_t majority_score(const View& training, const View& test) {
  const std::vector<int64_t> seen = training.histogram();
  return test.histogram()[std::ranges::max_element(seen) - seen.begin()];
}

int64_t measured_sets(const Plan& plan) {
  return kMeasuredSets + (plan.classifies() ? 0 : std::ssize(plan.protocol.predictors) - 1);
}

// For a task without accuracy.
void measure_other_predictors(const Experiment& experiment, const View& test, const std::vector<Predictor>& predictors,
                              const std::vector<int64_t>& places, std::vector<Statistics>& statistics) {
  for (size_t i = 0; i < predictors.size() && test.size() > 0; ++i) {
    if (places[i] == 0 || predictors[i].rule() == nullptr) continue;
    const std::unique_ptr<Scorer> scorer = experiment.task().scorer(test, experiment.setup.classes);
    scorer->add({}, all_scores(predictors[i], test, experiment.setup.classes));
    statistics[kMeasuredSets + places[i] - 1] = scorer->finish();
  }
}

// Visits every number of some counts, in a fixed order. With more classes the confusion matrix is too large to send
// whole.
template <class Visit>
void for_each_number(EvaluationCounts& counted, const Plan& plan, const Visit& visit) {
  constexpr int64_t kMostClasses = 300;
  const auto visit_score = [&](Score& score) {
    visit(score.correct);
    visit(score.samples);
  };
  for (std::vector<Parts>& set : counted.scores) {
    for (Parts& parts : set) std::ranges::for_each(parts, visit_score);
  }
  visit_score(counted.majority);
  counted.wins.resize(plan.protocol.baselines.size());
  std::ranges::for_each(counted.wins, visit);
  if (!plan.config()[options::kMeasures]) return;
  const int64_t classes = plan.classifies() && plan.setup.classes <= kMostClasses ? plan.setup.classes : 0;
  for (Statistics& statistics : counted.statistics) {
    statistics.sums.resize(plan.task().sums_size(plan.setup.classes));
    std::ranges::for_each(statistics.sums, visit);
    for (int64_t cell = 0; cell < classes * (classes + 1); ++cell)
      visit(statistics.counts[{cell % classes, cell / classes - 1}]);
    std::erase_if(statistics.counts, [](const auto& entry) { return entry.second == 0; });
  }
}

}  // namespace

Schema evaluation_schema(const Plan& plan) {
  const int64_t predictors = std::ssize(plan.protocol.predictors);
  Schema schema{{kAvailable, Content::kMetrics, DType::kBool, {predictors}}};
  for (const EvaluationSet& evaluation_set : plan.evaluation_sets) {
    schema.push_back(
        {correct_in(evaluation_set), Content::kMetrics, DType::kInt64, {predictors, std::ssize(evaluation_set.parts)}});
    schema.push_back(counts(samples_in(evaluation_set), {std::ssize(evaluation_set.parts)}));
  }
  schema.push_back({kMajority, Content::kMetrics, DType::kInt64, {}});
  if (const Names& baselines = plan.protocol.baselines; !baselines.empty())
    schema.push_back({kWins, Content::kMetrics, DType::kInt64, {std::ssize(baselines)}});
  if (!plan.config()[options::kMeasures]) return schema;
  std::ranges::copy(plan.task().statistics_schema(plan.setup.classes, measured_sets(plan)), std::back_inserter(schema));
  return schema;
}

Arrays evaluate_client(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
                       Inference* kept) {
  Inference fresh;
  Inference& inference = kept != nullptr ? *kept : fresh;
  const int64_t declared = std::ssize(experiment.protocol.predictors);
  const std::vector<int64_t> places = places_of(predictors, experiment);
  const size_t own = std::ranges::find(places, 0) - places.begin();
  const bool measures = experiment.config()[options::kMeasures];
  std::vector<bool> available(declared);
  for (const int64_t place : places) available[place] = true;

  Arrays answer{{kAvailable, Array::from(available)}};
  std::vector<Statistics> statistics(measured_sets(experiment));
  for (size_t index = 0; index < experiment.evaluation_sets.size(); ++index) {
    const EvaluationSet& evaluation_set = experiment.evaluation_sets[index];
    const EvaluationRows rows = experiment.rows_of(evaluation_set, client, stage);
    const bool measured = measures && index < kMeasuredSets && own < places.size();
    const std::vector<Predictor> evaluated =
        evaluation_set.kind == EvaluationSet::Kind::kValidation ? without_validation_rows(predictors) : predictors;
    const std::unique_ptr<Scorer> scorer =
        measured ? experiment.task().scorer(rows.data, experiment.setup.classes) : nullptr;
    const SetPredictions predictions(evaluated, rows.data, own, scorer.get(), inference);
    std::vector<int64_t> samples(evaluation_set.parts.size());
    std::vector<int64_t> correct(declared * samples.size());
    for (const int64_t part : rows.parts) ++samples[part];
    for (size_t i = 0; i < places.size() && experiment.classifies(); ++i) {
      const std::vector<int64_t> predicted = predictions.predicted(i);
      for (int64_t at = 0; at < rows.data.size(); ++at) {
        correct[places[i] * samples.size() + rows.parts[at]] += predicted.at(at) == rows.data.label(at) ? 1 : 0;
      }
    }
    answer[correct_in(evaluation_set)] = Array::from(correct, {declared, std::ssize(samples)});
    answer[samples_in(evaluation_set)] = Array::from(samples);
    if (scorer) statistics[index] = scorer->finish();
    if (index > 0) continue;
    if (!experiment.classifies()) measure_other_predictors(experiment, rows.data, predictors, places, statistics);
    answer[kMajority] =
        Array::from<int64_t>({majority_score(experiment.training_data(client, 0, stage), rows.data)}, {});
    if (!experiment.protocol.baselines.empty())
      answer[kWins] = wins_over_baselines(predictions, predictors, experiment.protocol);
  }
  if (measures) answer.merge(experiment.task().pack(statistics, experiment.setup.classes));
  return answer;
}

EvaluationCounts no_counts(const Plan& plan) {
  EvaluationCounts counted{.statistics = std::vector<Statistics>(measured_sets(plan))};
  for (const EvaluationSet& evaluation_set : plan.evaluation_sets)
    counted.scores.emplace_back(plan.protocol.predictors.size(), Parts(evaluation_set.parts.size()));
  return counted;
}

Numbers as_sums(EvaluationCounts counted, const Plan& plan) {
  Numbers sums;
  for_each_number(counted, plan, [&](auto number) { sums.push_back(static_cast<double>(number)); });
  return sums;
}

EvaluationCounts from_sums(std::span<const double> sums, const Plan& plan) {
  EvaluationCounts counted = no_counts(plan);
  auto next = sums.begin();
  for_each_number(counted, plan, [&]<class Number>(Number& number) { number = static_cast<Number>(*next++); });
  return counted;
}

EvaluationCounts read_counts(const Arrays& answer, const Plan& plan) {
  if (answer.empty()) throw RunError("it holds no scores");
  EvaluationCounts counted{.statistics = std::vector<Statistics>(measured_sets(plan))};
  for (const EvaluationSet& evaluation_set : plan.evaluation_sets) {
    const int64_t* correct = answer.at(correct_in(evaluation_set)).values<int64_t>().data();
    std::vector<Parts>& predictors = counted.scores.emplace_back();
    for (const std::byte available : answer.at(kAvailable).bytes()) {
      Parts& parts = predictors.emplace_back();
      for (const int64_t samples : answer.at(samples_in(evaluation_set)).values<int64_t>()) {
        const Score score{within(*correct++, 0, samples, correct_in(evaluation_set)),
                          within(samples, 0, kMostScoredSamples, samples_in(evaluation_set))};
        parts.push_back(available != std::byte{} ? score : Score{});
      }
    }
  }
  for (const int64_t samples : answer.at(samples_in(plan.evaluation_sets.front())).values<int64_t>())
    counted.majority.samples += samples;
  counted.majority.correct = within(answer.at(kMajority).values<int64_t>()[0], 0, counted.majority.samples, kMajority);
  if (answer.contains(kWins)) {
    for (const int64_t wins : answer.at(kWins).values<int64_t>())
      counted.wins.push_back(within(wins, 0, counted.majority.samples, kWins));
  }
  if (plan.config()[options::kMeasures]) plan.task().unpack(answer, plan.setup.classes, counted.statistics);
  return counted;
}

}  // namespace medley
