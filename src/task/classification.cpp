// One class for each sample.
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>

#include <limits>
#include <set>

#include "core/statistics.h"
#include "medley/message.h"
#include "model/tensor.h"
#include "task/classification_measures.h"

namespace medley {
namespace {

constexpr const char* kConfusion = "confusion";      // int64 [rows, 4]: set, true class, predicted class, count
constexpr const char* kCalibration = "calibration";  // float64 [sets, bins, 3]: as in Tally::Bin
constexpr const char* kAuc = "auc";                  // float64 [sets, 2]: as in Tally

class ClassScorer : public Scorer {
 public:
  ClassScorer(const View& data, int64_t classes) : data_(data), classes_(classes) {
    for (int64_t i = 0; i < data.size(); ++i) present_.insert(data.label(i));
    columns_ = tensor_of(std::vector(present_.begin(), present_.end()));
  }

  void add(const Tensor& decisions, const Tensor& scores) override {
    decisions_.push_back(decisions);
    if (!scores.defined()) return;
    const Tensor log_p = scores.to(at::kDouble).log_softmax(1).nan_to_num(std::numeric_limits<double>::lowest());
    confidences_.push_back(log_p.amax(1).exp());
    log_p_.push_back(log_p.index_select(1, columns_));
  }

  Statistics finish() const override {
    Tally tally;
    const std::vector<int64_t> guesses = joined<int64_t>(decisions_);
    const std::vector<double> confidences = joined<double>(confidences_);
    for (int64_t i = 0; i < data_.size(); ++i) {
      ++tally.confusion[{data_.label(i), guesses[i] >= 0 && guesses[i] < classes_ ? guesses[i] : kNoClass}];
      if (!confidences.empty()) tally.add_confidence(confidences[i], guesses[i] == data_.label(i));
    }
    if (!log_p_.empty() && present_.size() > 1) {
      tally.auc_samples = static_cast<double>(data_.size());
      tally.auc_sum = tally.auc_samples * mean_auc();
    }
    return tally.statistics();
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
  int64_t classes_;
  std::set<int64_t> present_;
  Tensor columns_;
  std::vector<Tensor> decisions_;
  std::vector<Tensor> confidences_;
  std::vector<Tensor> log_p_;  // of the classes that are here
};

class Classification : public Task {
 public:
  std::string_view name() const override { return "classification"; }
  std::string loss_name() const override { return kCrossEntropy; }

  int64_t head_width(const Names& classes, int64_t room) const override { return std::max(std::ssize(classes), room); }

  Tensor targets(const View& data, std::span<const int64_t> positions) const override {
    const Array classes(DType::kInt64, {std::ssize(positions)});
    std::ranges::transform(positions, classes.values<int64_t>().begin(), [&](int64_t at) { return data.label(at); });
    return to_tensor(classes);
  }

  Term loss(const Tensor& logits, const Batch& batch) const override {
    if (!batch.class_weights.defined()) return {kCrossEntropy, at::cross_entropy_loss(logits, batch.labels)};
    // The weights have a mean of 1 over the data. Dividing by their sum in each batch would undo them in small batches.
    const Tensor each = at::cross_entropy_loss(logits, batch.labels, {}, at::Reduction::None);
    return {kCrossEntropy, (each * batch.class_weights.index_select(0, batch.labels)).mean()};
  }

  std::unique_ptr<Scorer> scorer(const View& data, int64_t width) const override {
    return std::make_unique<ClassScorer>(data, width);
  }

  int64_t sums_size(int64_t /*width*/) const override { return std::ssize(Tally().statistics().sums); }

  Schema statistics_schema(int64_t width, int64_t sets) const override {
    return {{kConfusion, Content::kLabels, DType::kInt64, {up_to(sets * width * (width + 1)), 4}},
            {kCalibration, Content::kMetrics, DType::kFloat64, {sets, Tally::kBins, 3}},
            {kAuc, Content::kMetrics, DType::kFloat64, {sets, 2}}};
  }

  Arrays pack(std::span<const Statistics> sets, int64_t /*width*/) const override {
    std::vector<int64_t> confusion;
    std::vector<double> calibration;
    std::vector<double> auc;
    for (int64_t set = 0; set < std::ssize(sets); ++set) {
      const Tally tally = Tally::from(sets[set]);
      for (const auto& [pair, count] : tally.confusion)
        confusion.insert(confusion.end(), {set, pair.first, pair.second, count});
      for (const Tally::Bin& bin : tally.bins)
        calibration.insert(calibration.end(), {bin.samples, bin.confidence, bin.correct});
      auc.insert(auc.end(), {tally.auc_sum, tally.auc_samples});
    }
    return {{kConfusion, Array::from(confusion, {std::ssize(confusion) / 4, 4})},
            {kCalibration, Array::from(calibration, {std::ssize(sets), Tally::kBins, 3})},
            {kAuc, Array::from(auc, {std::ssize(sets), 2})}};
  }

  void unpack(const Arrays& fields, int64_t width, std::span<Statistics> sets) const override {
    const double* bins = fields.at(kCalibration).values<double>().data();
    const double* auc = fields.at(kAuc).values<double>().data();
    for (Statistics& set : sets) {
      Tally tally;
      for (Tally::Bin& bin : tally.bins) {
        bin.samples = within(bins[0], 0, kMostScoredSamples, kCalibration);
        bin.confidence = within(bins[1], 0, bin.samples, kCalibration);
        bin.correct = within(bins[2], 0, bin.samples, kCalibration);
        bins += 3;
      }
      tally.auc_samples = within(auc[1], 0, kMostScoredSamples, kAuc);
      tally.auc_sum = within(auc[0], 0, tally.auc_samples, kAuc);
      auc += 2;
      set = tally.statistics();
    }
    const std::span<const int64_t> rows = fields.at(kConfusion).values<int64_t>();
    for (size_t row = 0; row < rows.size(); row += 4) {
      const std::pair pair(within(rows[row + 1], 0, width - 1, kConfusion),
                           within(rows[row + 2], kNoClass, width - 1, kConfusion));
      sets[within(rows[row], 0, std::ssize(sets) - 1, kConfusion)].counts[pair] =
          within(rows[row + 3], 0, kMostScoredSamples, kConfusion);
    }
  }

  Named<Figure> measures(const Statistics& statistics, const Target& target) const override {
    const Measures found = Measures::of(Tally::from(statistics), target.positive);
    return {{"balanced_accuracy", found.balanced_accuracy},
            {"macro_f1", found.macro_f1},
            {"auc", found.auc},
            {"sensitivity", found.sensitivity},
            {"specificity", found.specificity},
            {"calibration_error", found.calibration_error}};
  }

  void describe(const Statistics& statistics, RunSummary& summary) const override {
    const Tally tally = Tally::from(statistics);
    for (const auto& [pair, count] : tally.confusion) summary.confusion.push_back({pair.first, pair.second, count});
    for (const Tally::Bin& bin : tally.bins) {
      if (bin.samples == 0) continue;
      summary.reliability.push_back(
          {bin.confidence / bin.samples, bin.correct / bin.samples, static_cast<int64_t>(bin.samples)});
    }
  }

  Tensor predictions(const Tensor& scores, const Target& /*target*/) const override {
    return scores.to(at::kDouble).softmax(1);
  }

  Names prediction_columns(const Names& classes) const override {
    Names columns;
    for (const std::string& each : classes) columns.push_back(fmt::format("p({})", each));
    return columns;
  }
};

}  // namespace

const Task& classification_task() {
  static const Classification task;
  return task;
}

}  // namespace medley
