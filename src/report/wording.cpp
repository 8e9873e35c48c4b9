#include "report/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <cmath>
#include <span>

#include "core/text.h"

namespace medley::report {

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

std::string points(double difference) {
  const double size = 100 * std::abs(difference);
  return fmt::format("{:.{}f} points", size, size < 0.095 ? 2 : 1);
}

std::string percent_cell(std::optional<double> share) { return share ? fmt::format("{:.2f}", 100 * *share) : "-"; }

std::string percent_cell(const std::optional<Estimate>& share) {
  if (!share) return "-";
  return percent_cell(share->mean) + (share->trials > 1 ? " ± " + percent_cell(share->deviation) : "");
}

std::string difference_cell(const std::optional<Estimate>& difference) {
  return (difference && !std::signbit(difference->mean) ? "+" : "") + percent_cell(difference);
}

std::string count_of(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

std::string list_of(const std::vector<std::string>& names) {
  constexpr size_t kMostNamed = 6;
  if (names.size() < 2) return names.empty() ? "" : names.front();
  const size_t named = std::min(names.size() - 1, kMostNamed);
  return fmt::format("{} and {}", fmt::join(std::span(names).first(named), ", "),
                     named + 1 == names.size() ? names.back() : fmt::format("{} more", names.size() - named));
}

std::string capitalised(std::string text) {
  if (!text.empty()) text[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(text[0])));
  return text;
}

}  // namespace medley::report
