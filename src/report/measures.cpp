#include "report/measures.h"

namespace medley::report {

std::optional<double> number_at(const Json& json, std::string_view path) {
  const size_t slash = path.find('/');
  const auto member = json.find(path.substr(0, slash));
  if (member == json.end()) return std::nullopt;
  if (slash != std::string_view::npos) return number_at(*member, path.substr(slash + 1));
  return member->is_number() ? std::optional(member->get<double>()) : std::nullopt;
}

std::string Measure::words_for(const std::string& positive) const {
  if (!has_class) return words;
  return positive.empty() ? fmt::format("mean {}", words) : fmt::format("{} for {}", words, positive);
}

}  // namespace medley::report
