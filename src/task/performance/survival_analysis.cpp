// Survival: the C-index within sites, and Kaplan-Meier curves for the thirds of predicted risk.
#include <cmath>
#include <numeric>

#include "core/statistics.h"
#include "task/concordance.h"
#include "task/performance/analysis.h"

namespace medley {
namespace {

// The settings are the two log hazards between the risk groups, and the step of time.
class SurvivalAnalysis : public Analysis {
 public:
  explicit SurvivalAnalysis(const Target& target) : name_(target.names.front()) {}

  Sizes sizes() const override { return {kRiskBins + kOctaveBins, 3, kTablesFrom + kRiskGroups * 2 * kTimes}; }

  Numbers first_sums(const Scored& test, const Scored& /*validation*/) const override {
    const auto risks = test.scores.accessor<double, 2>();
    const auto targets = test.targets.accessor<double, 2>();
    Numbers all(sizes().first_sums);
    for (int64_t row = 0; row < test.size(); ++row) {
      // Bins are narrowest near 0, where the log hazards of a weak model all lie.
      ++all[bin_of(std::asinh(100 * risks[row][0]), -kRiskReach, kRiskReach, kRiskBins)];
      ++all[kRiskBins + bin_of(std::log2(targets[row][0]), kFirstOctave, kLastOctave, kOctaveBins)];
    }
    return all;
  }

  Numbers settings(Sum first) const override {
    Numbers below(kRiskBins);
    std::partial_sum(first.begin(), first.begin() + kRiskBins, below.begin());
    const auto cut = [&](double share) {
      const auto bins = static_cast<double>(std::ranges::lower_bound(below, share * below.back()) - below.begin() + 1);
      return std::sinh(kRiskReach * (2 * bins / kRiskBins - 1)) / 100;
    };
    int64_t bins = kOctaveBins;
    while (bins > 1 && first[kRiskBins + bins - 1] < 1) --bins;
    const double longest =
        std::exp2(kFirstOctave + (kLastOctave - kFirstOctave) * static_cast<double>(bins) / kOctaveBins);
    return {cut(1.0 / 3), cut(2.0 / 3), round_step_above(longest / (kTimes - 1))};
  }

  Numbers sums(const Scored& test, Sum settings) const override {
    const auto risks = test.scores.accessor<double, 2>();
    const auto targets = test.targets.accessor<double, 2>();
    const Concordance pairs = Concordance::of(test.scores, test.targets);
    Numbers all{static_cast<double>(test.size()), test.targets.select(1, 1).sum().item<double>(), pairs.concordant,
                pairs.comparable};
    for (const double product : pairs.products) all.push_back(product / kProductUnit);
    all.resize(sizes().sums);
    for (int64_t row = 0; row < test.size(); ++row) {
      const int64_t group = (risks[row][0] >= settings[0] ? 1 : 0) + (risks[row][0] >= settings[1] ? 1 : 0);
      const int64_t time = bin_of(std::ceil(targets[row][0] / settings[2] - 1e-9) + 0.5, 0, kTimes, kTimes);
      ++all[kTablesFrom + 2 * (group * kTimes + time) + (targets[row][1] == 1 ? 1 : 0)];
    }
    return all;
  }

  std::vector<PerformanceRow> rows(Sum total, Sum settings, bool with_curves) const override {
    PerformanceRow row{.output = name_, .samples = std::llround(total[0]), .events = std::llround(total[1])};
    const Concordance pairs{
        total[2], total[3], {total[4] * kProductUnit, total[5] * kProductUnit, total[6] * kProductUnit}};
    if (pairs.comparable > 0) {
      const double index = pairs.concordant / pairs.comparable;
      const bool has_interval = total[1] > 1 && index > 0 && index < 1;
      row.measures.emplace_back("c_index",
                                has_interval ? normal_interval(index, pairs.standard_error(), 0, 1) : Interval{index});
    }
    constexpr std::array kNames{"low", "middle", "high"};
    for (int64_t group = 0; group < kRiskGroups && with_curves; ++group) {
      Curve curve = kaplan_meier(total.subspan(kTablesFrom + 2 * group * kTimes, 2 * kTimes), settings[2]);
      if (!curve.empty()) row.curves.emplace_back(kNames[group], std::move(curve));
    }
    return {row};
  }

  Names notes(Sum /*total*/, Sum settings) const override {
    return {
        "The C-index is exact, and compares only samples of the same site.",
        fmt::format(
            "The risk groups part at log hazards of {:.6g} and {:.6g}, near the thirds of the test samples. For the "
            "Kaplan-Meier curves, times are rounded up to a multiple of {:g}.",
            settings[0], settings[1], settings[2])};
  }

 private:
  static constexpr int64_t kRiskBins = 2000;
  static constexpr double kRiskReach = 10;
  static constexpr int64_t kOctaveBins = 512;
  static constexpr double kFirstOctave = -20;
  static constexpr double kLastOctave = 44;
  static constexpr int64_t kRiskGroups = 3;
  static constexpr int64_t kTimes = 1001;
  static constexpr int64_t kTablesFrom = 7;
  static constexpr double kProductUnit = 0x1p20;  // These grow with the cube of the samples, and must fit under masks.

  // A point for the start and for each time at which samples leave, with those still at risk just before it. The band
  // is Greenwood's, on the log-log scale.
  static Curve kaplan_meier(Sum table, double step) {
    double at_risk = std::accumulate(table.begin(), table.end(), 0.0);
    if (at_risk < 1) return {};
    Curve curve{{.x = 0, .y = 1, .low = 1, .high = 1, .samples = at_risk}};
    double survival = 1;
    double greenwood = 0;
    for (int64_t time = 0; time < kTimes; ++time) {
      const double events = table[2 * time + 1];
      if (table[2 * time] + events < 1) continue;
      survival *= 1 - events / at_risk;
      if (events < at_risk) greenwood += events / (at_risk * (at_risk - events));
      const double power =
          survival > 0 && survival < 1 ? std::exp(kNormal95 * std::sqrt(greenwood) / -std::log(survival)) : 1;
      curve.push_back({.x = static_cast<double>(time) * step,
                       .y = survival,
                       .low = std::pow(survival, power),
                       .high = std::pow(survival, 1 / power),
                       .samples = at_risk});
      at_risk -= table[2 * time] + events;
    }
    return curve;
  }

  std::string name_;
};

}  // namespace

std::unique_ptr<Analysis> survival_analysis(const Target& target) { return std::make_unique<SurvivalAnalysis>(target); }

}  // namespace medley
