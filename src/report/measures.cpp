#include "report/measures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace medley {

std::string report::words_for_measure(const std::string& name) {
  static const std::map<std::string, std::string> words{{"auc", "AUC"},
                                                        {"brier", "Brier score"},
                                                        {"c_index", "C-index"},
                                                        {"hamming_loss", "Hamming loss"},
                                                        {"macro_f1", "macro F1"},
                                                        {"mae", "MAE"},
                                                        {"micro_f1", "micro F1"},
                                                        {"npv", "negative predictive value"},
                                                        {"pooled_c_index", "pooled C-index"},
                                                        {"ppv", "positive predictive value"},
                                                        {"r2", "R²"},
                                                        {"rmse", "RMSE"}};
  if (words.contains(name)) return words.at(name);
  std::string plain = name;
  std::ranges::replace(plain, '_', ' ');
  return plain;
}

std::string report::in_words(const Interval& interval) {
  // Three decimals up to 1, and enough for two digits of a narrow interval's width.
  const double width = interval.high.value_or(0) - interval.low.value_or(0);
  const auto digits_before = [](double value) { return static_cast<int>(std::floor(std::log10(value))) + 1; };
  int decimals = std::abs(interval.value) > 1 && std::isfinite(interval.value)
                     ? std::max(3 - digits_before(std::abs(interval.value)), 0)
                     : 3;
  if (width > 0 && std::isfinite(width)) decimals = std::clamp(2 - digits_before(width), decimals, 9);
  const auto number = [&](double value) {
    return std::abs(value) >= 1e7 ? fmt::format("{:.3g}", value) : fmt::format("{:.{}f}", value, decimals);
  };
  if (!interval.low || !interval.high) return number(interval.value);
  return fmt::format("{} ({} to {})", number(interval.value), number(*interval.low), number(*interval.high));
}

std::string describe_headline(const SetScores& scores) {
  const auto [name, value] = scores.headline();
  if (!value) return "";
  if (scores.accuracy) return fmt::format("accuracy {:.2f}%", 100 * *value);
  return fmt::format("{} {}", report::words_for_measure(name), report::in_words({*value}));
}

}  // namespace medley
