// Outcomes that are yes or no: a positive class, or each of several labels.
#include <cmath>

#include "medley/text.h"
#include "task/performance/risk_histogram.h"

namespace medley {
namespace {

// The settings are, for each output, the bin of its threshold and where that came from.
class RiskAnalysis : public Analysis {
 public:
  RiskAnalysis(Names outputs, Numbers thresholds) : outputs_(std::move(outputs)), thresholds_(std::move(thresholds)) {}

  Sizes sizes() const override { return {count() * RiskHistogram::kSize, 2 * count(), count() * RiskHistogram::kSize}; }

  Numbers first_sums(const Scored& /*test*/, const Scored& validation) const override { return sums(validation, {}); }

  Numbers settings(Sum first_total) const override {
    Numbers all;
    for (int64_t output = 0; output < count(); ++output) {
      const RiskHistogram validation = histogram_in(first_total, output);
      const int64_t chosen = validation.has_both() ? validation.best_threshold() : RiskHistogram::kBins / 2;
      const bool given = output < std::ssize(thresholds_);
      all.push_back(static_cast<double>(given ? RiskHistogram::bin_at(thresholds_[output]) : chosen));
      all.push_back(validation.has_both() ? validation.samples() : 0);
    }
    return all;
  }

  Numbers sums(const Scored& test, Sum /*settings*/) const override {
    Numbers all;
    for (int64_t output = 0; output < count(); ++output)
      std::ranges::copy(RiskHistogram::sums_of(test, output), std::back_inserter(all));
    return all;
  }

  std::vector<PerformanceRow> rows(Sum total, Sum settings, bool with_curves) const override {
    std::vector<PerformanceRow> all;
    for (int64_t output = 0; output < count(); ++output) {
      const RiskHistogram risks = histogram_in(total, output);
      all.push_back({.output = outputs_[output],
                     .samples = std::llround(risks.samples()),
                     .events = std::llround(risks.positives()),
                     .measures = risks.measures(std::llround(settings[2 * output])),
                     .curves = with_curves ? risks.curves() : Named<Curve>()});
    }
    return all;
  }

  Names notes(Sum total, Sum settings) const override {
    double error = 0;
    double validated = 0;
    Names unchosen;
    for (int64_t output = 0; output < count(); ++output) {
      error = std::max(error, histogram_in(total, output).auc_error());
      validated = std::max(validated, settings[2 * output + 1]);
      if (settings[2 * output + 1] == 0) unchosen.push_back(outputs_[output]);
    }
    Names all{
        fmt::format("Risks are binned in steps of {} in their log odds, which moves each by at most 0.005. Samples in "
                    "one bin count "
                    "as tied, so the overall AUC is within {:.4f} of that of the exact risks. Average precision and "
                    "calibration are "
                    "those of the binned risks; the Brier score and the counts at a threshold are exact.",
                    2 * RiskHistogram::kReach / RiskHistogram::kBins, std::ceil(error * 1e4) / 1e4)};
    if (!thresholds_.empty()) {
      all.emplace_back("The threshold came with the model, from its validation data, or is 0.5 if it had none.");
      return all;
    }
    if (validated > 0) {
      all.push_back(fmt::format("The threshold gave the largest sensitivity plus specificity on {} validation samples.",
                                with_commas(std::llround(validated))));
    }
    if (!unchosen.empty()) {
      all.push_back(fmt::format("For {} there was no validation data with both outcomes, so the threshold is 0.5.",
                                fmt::join(unchosen, ", ")));
    }
    return all;
  }

 private:
  int64_t count() const { return std::ssize(outputs_); }
  static RiskHistogram histogram_in(Sum total, int64_t output) {
    return RiskHistogram(total.subspan(output * RiskHistogram::kSize, RiskHistogram::kSize));
  }

  Names outputs_;
  Numbers thresholds_;
};

}  // namespace

std::unique_ptr<Analysis> risk_analysis(Names outputs, Numbers thresholds) {
  return std::make_unique<RiskAnalysis>(std::move(outputs), std::move(thresholds));
}

}  // namespace medley
