#include "runtime/evaluation.h"

#include <ATen/ops/cat.h>

#include <limits>
#include <set>

#include "core/error.h"
#include "runtime/options.h"

namespace medley {
namespace {

constexpr const char* kAvailable = "available";      // bool [predictors]
constexpr const char* kMajority = "majority";        // int64: the test samples of the commonest training class
constexpr const char* kConfusion = "confusion";      // int64 [rows, 4]: exam, true class, predicted class, count
constexpr const char* kCalibration = "calibration";  // float64 [exams, bins, 3]: as in Tally::Bin
constexpr const char* kAuc = "auc";                  // float64 [exams, 2]: as in Tally
constexpr const char* kWins = "wins";                // int64 [baselines]: as in Marks

std::string correct_in(const Exam& exam) { return exam.name + "/correct"; }  // int64 [predictors, parts]
std::string samples_in(const Exam& exam) { return exam.name + "/samples"; }  // int64 [parts]

template <class T>
Array shaped(const std::vector<T>& values, Shape shape) {
  const Array array(dtype_of<T>(), std::move(shape));
  std::ranges::copy(values, array.values<T>().begin());
  return array;
}

template <class T>
std::vector<T> joined(const std::vector<Tensor>& parts) {
  if (parts.empty()) return {};
  const Array array = to_array(parts.size() == 1 ? parts.front() : at::cat(parts));
  return {array.values<T>().begin(), array.values<T>().end()};
}

// What the predictors made of one paper.
class Script {
 public:
  // `measured` is the predictor whose probabilities are kept, if any.
  Script(const std::vector<Predictor>& predictors, const View& data, const Predictor* measured, Inference& inference)
      : data_(data), predicted_(predictors.size()) {
    if (data.size() == 0) return;
    for (int64_t i = 0; i < data.size(); ++i) present_.insert(data.label(i));
    const Tensor columns = tensor_of(std::vector(present_.begin(), present_.end()));
    for_each_prediction(predictors, data, inference, [&](size_t i, const Output& output, const Tensor& /*labels*/) {
      const Rule* rule = &predictors[i] == measured ? predictors[i].rule() : nullptr;
      if (rule == nullptr) return predicted_[i].push_back(predictors[i].decide(output).to(at::kLong));
      const Tensor scores = rule->scores(output);
      predicted_[i].push_back(best_class(scores));
      const Tensor log_p = scores.to(at::kDouble).log_softmax(1).nan_to_num(std::numeric_limits<double>::lowest());
      confidences_.push_back(log_p.amax(1).exp());
      log_p_.push_back(log_p.index_select(1, columns));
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

  Tally tally(size_t predictor, int64_t classes) const {
    Tally tally;
    const std::vector<int64_t> guesses = predicted(predictor);
    const std::vector<double> confidences = joined<double>(confidences_);
    for (int64_t i = 0; i < data_.size(); ++i) {
      ++tally.confusion[{data_.label(i), guesses[i] >= 0 && guesses[i] < classes ? guesses[i] : kNoClass}];
      if (!confidences.empty()) tally.add_confidence(confidences[i], guesses[i] == data_.label(i));
    }
    if (!log_p_.empty() && present_.size() > 1) {
      tally.auc_samples = static_cast<double>(data_.size());
      tally.auc_sum = tally.auc_samples * mean_auc();
    }
    return tally;
  }

 private:
  // Of each class that is here against the rest.
  double mean_auc() const {
    const std::vector<double> log_p = joined<double>(log_p_);
    double sum = 0;
    size_t column = 0;
    for (const int64_t label : present_) {
      std::vector<std::pair<double, bool>> scored(data_.size());
      for (int64_t i = 0; i < data_.size(); ++i)
        scored[i] = {log_p[i * present_.size() + column], data_.label(i) == label};
      sum += area_under_curve(std::move(scored)).value_or(0);
      ++column;
    }
    return sum / static_cast<double>(present_.size());
  }

  const View& data_;
  std::set<int64_t> present_;
  std::vector<std::vector<Tensor>> predicted_;
  std::vector<Tensor> confidences_;
  std::vector<Tensor> log_p_;  // of the classes that are here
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

Array wins_over_baselines(const Script& script, const std::vector<Predictor>& predictors, const Protocol& protocol) {
  const auto index_of = [&](const std::string& name) -> size_t {
    return std::ranges::find(predictors, name, &Predictor::name) - predictors.begin();
  };
  const size_t own = index_of(protocol.predictors.front());
  std::vector<int64_t> wins;
  wins.reserve(protocol.baselines.size());
  for (const std::string& name : protocol.baselines)
    wins.push_back(std::max(own, index_of(name)) < predictors.size() ? script.wins(own, index_of(name)) : 0);
  return Array::from(wins);
}

int64_t majority_score(const View& training, const View& test) {
  const std::vector<int64_t> seen = training.histogram();
  return test.histogram()[std::ranges::max_element(seen) - seen.begin()];
}

Arrays packed(const Tallies& tallies) {
  std::vector<int64_t> confusion;
  std::vector<double> calibration;
  std::vector<double> auc;
  for (int64_t exam = 0; exam < std::ssize(tallies); ++exam) {
    const Tally& tally = tallies[exam];
    for (const auto& [pair, count] : tally.confusion)
      confusion.insert(confusion.end(), {exam, pair.first, pair.second, count});
    for (const Tally::Bin& bin : tally.bins)
      calibration.insert(calibration.end(), {bin.samples, bin.confidence, bin.correct});
    auc.insert(auc.end(), {tally.auc_sum, tally.auc_samples});
  }
  return {{kConfusion, shaped(confusion, {std::ssize(confusion) / 4, 4})},
          {kCalibration, shaped(calibration, {kMeasuredExams, Tally::kBins, 3})},
          {kAuc, shaped(auc, {kMeasuredExams, 2})}};
}

template <class T>
T within(T value, std::type_identity_t<T> low, std::type_identity_t<T> high, std::string_view field) {
  if (value >= low && value <= high) return value;
  throw RunError("\"{}\" holds {}, where {} to {} is possible", field, value, low, high);
}

// No sum over clients of counts up to this can overflow.
constexpr int64_t kMostSamples = int64_t{1} << 32U;

Tallies unpacked(const Arrays& answer, int64_t classes) {
  Tallies tallies;
  const std::span<const int64_t> rows = answer.at(kConfusion).values<int64_t>();
  for (size_t row = 0; row < rows.size(); row += 4) {
    const std::pair pair(within(rows[row + 1], 0, classes - 1, kConfusion),
                         within(rows[row + 2], kNoClass, classes - 1, kConfusion));
    tallies[within(rows[row], 0, kMeasuredExams - 1, kConfusion)].confusion[pair] =
        within(rows[row + 3], 0, kMostSamples, kConfusion);
  }
  const double* bins = answer.at(kCalibration).values<double>().data();
  const double* auc = answer.at(kAuc).values<double>().data();
  for (Tally& tally : tallies) {
    for (Tally::Bin& bin : tally.bins) {
      bin.samples = within(bins[0], 0, kMostSamples, kCalibration);
      bin.confidence = within(bins[1], 0, bin.samples, kCalibration);
      bin.correct = within(bins[2], 0, bin.samples, kCalibration);
      bins += 3;
    }
    tally.auc_samples = within(auc[1], 0, kMostSamples, kAuc);
    tally.auc_sum = within(auc[0], 0, tally.auc_samples, kAuc);
    auc += 2;
  }
  return tallies;
}

}  // namespace

Schema evaluation_schema(const Plan& plan) {
  const int64_t predictors = std::ssize(plan.protocol.predictors);
  Schema schema{{kAvailable, Content::kMetrics, DType::kBool, {predictors}}};
  for (const Exam& exam : plan.exams) {
    schema.push_back({correct_in(exam), Content::kMetrics, DType::kInt64, {predictors, std::ssize(exam.parts)}});
    schema.push_back(counts(samples_in(exam), {std::ssize(exam.parts)}));
  }
  schema.push_back({kMajority, Content::kMetrics, DType::kInt64, {}});
  if (const Names& baselines = plan.protocol.baselines; !baselines.empty())
    schema.push_back({kWins, Content::kMetrics, DType::kInt64, {std::ssize(baselines)}});
  if (!plan.config()[options::kMeasures]) return schema;
  const int64_t classes = plan.setup.classes;
  schema.insert(schema.end(),
                {labels(kConfusion, DType::kInt64, {up_to(kMeasuredExams * classes * (classes + 1)), 4}),
                 metrics(kCalibration, {kMeasuredExams, Tally::kBins, 3}), metrics(kAuc, {kMeasuredExams, 2})});
  return schema;
}

Arrays sit_exams(const Experiment& experiment, int client, int stage, const std::vector<Predictor>& predictors,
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
  Tallies tallies;
  for (size_t index = 0; index < experiment.exams.size(); ++index) {
    const Exam& exam = experiment.exams[index];
    const Paper paper = experiment.paper(exam, client, stage);
    const bool measured = measures && index < tallies.size() && own < places.size();
    const std::vector<Predictor> sitting =
        exam.kind == Exam::Kind::kValidation ? without_validation_rows(predictors) : predictors;
    const Script script(sitting, paper.data, measured ? &sitting[own] : nullptr, inference);
    std::vector<int64_t> samples(exam.parts.size());
    std::vector<int64_t> correct(declared * samples.size());
    for (const int64_t part : paper.parts) ++samples[part];
    for (size_t i = 0; i < places.size(); ++i) {
      const std::vector<int64_t> predicted = script.predicted(i);
      for (int64_t at = 0; at < paper.data.size(); ++at) {
        correct[places[i] * samples.size() + paper.parts[at]] += predicted.at(at) == paper.data.label(at) ? 1 : 0;
      }
    }
    answer[correct_in(exam)] = shaped(correct, {declared, std::ssize(samples)});
    answer[samples_in(exam)] = Array::from(samples);
    if (measured) tallies[index] = script.tally(own, experiment.setup.classes);
    if (index > 0) continue;
    answer[kMajority] = shaped<int64_t>({majority_score(experiment.training_data(client, 0, stage), paper.data)}, {});
    if (!experiment.protocol.baselines.empty())
      answer[kWins] = wins_over_baselines(script, predictors, experiment.protocol);
  }
  if (measures) answer.merge(packed(tallies));
  return answer;
}

Marks no_marks(const Plan& plan) {
  Marks marks;
  for (const Exam& exam : plan.exams)
    marks.scores.emplace_back(plan.protocol.predictors.size(), Parts(exam.parts.size()));
  return marks;
}

Marks read_marks(const Arrays& answer, const Plan& plan) {
  if (answer.empty()) throw RunError("it holds no scores");
  Marks marks;
  for (const Exam& exam : plan.exams) {
    const int64_t* correct = answer.at(correct_in(exam)).values<int64_t>().data();
    std::vector<Parts>& predictors = marks.scores.emplace_back();
    for (const std::byte available : answer.at(kAvailable).bytes()) {
      Parts& parts = predictors.emplace_back();
      for (const int64_t samples : answer.at(samples_in(exam)).values<int64_t>()) {
        const Score score{within(*correct++, 0, samples, correct_in(exam)),
                          within(samples, 0, kMostSamples, samples_in(exam))};
        parts.push_back(available != std::byte{} ? score : Score{});
      }
    }
  }
  for (const int64_t samples : answer.at(samples_in(plan.exams.front())).values<int64_t>())
    marks.majority.samples += samples;
  marks.majority.correct = within(answer.at(kMajority).values<int64_t>()[0], 0, marks.majority.samples, kMajority);
  if (answer.contains(kWins)) {
    for (const int64_t wins : answer.at(kWins).values<int64_t>())
      marks.wins.push_back(within(wins, 0, marks.majority.samples, kWins));
  }
  if (answer.contains(kConfusion)) marks.tallies = unpacked(answer, plan.setup.classes);
  return marks;
}

}  // namespace medley
