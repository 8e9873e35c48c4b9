#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "medley/config.h"
#include "medley/errors.h"

namespace medley {
namespace {

std::string toml_string(const std::string& text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    const auto byte = static_cast<unsigned char>(c);
    out += byte < 0x20 || byte == 0x7F ? fmt::format("\\u{:04X}", byte) : std::string(1, c);
  }
  return out + '"';
}

std::string range_in_words(const Allowed& allowed) {
  if (std::isinf(allowed.low)) return "";
  const std::string low = fmt::format("{} {}", allowed.low_excluded ? "above" : "from", allowed.low);
  if (std::isinf(allowed.high)) return fmt::format(" {}{}", low, allowed.low_excluded ? "" : " up");
  return fmt::format(" {} to {}{}", low, allowed.high_excluded ? "below " : "", allowed.high);
}

bool in_range(double number, const Allowed& allowed) {
  return std::isfinite(number) && (allowed.low_excluded ? number > allowed.low : number >= allowed.low) &&
         (allowed.high_excluded ? number < allowed.high : number <= allowed.high);
}

// Conversions that lose nothing: 1 for a number, 20.0 or 1e3 for a whole number, 1 for "1", one entry for a list.
Value converted(Value value, const Value& like) {
  const auto* whole = std::get_if<int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  const auto* text = std::get_if<std::string>(&value);
  if (whole != nullptr && std::holds_alternative<double>(like)) return static_cast<double>(*whole);
  if (real != nullptr && std::holds_alternative<int64_t>(like) && std::abs(*real) < 0x1p53 &&
      *real == std::floor(*real)) {
    return static_cast<int64_t>(*real);
  }
  if (whole != nullptr && std::holds_alternative<std::string>(like)) return fmt::to_string(*whole);
  if (text != nullptr && std::holds_alternative<Names>(like)) return Names{*text};
  if (real != nullptr && std::holds_alternative<Numbers>(like)) return Numbers{*real};
  if (whole != nullptr && std::holds_alternative<Numbers>(like)) return Numbers{static_cast<double>(*whole)};
  return value;
}

void spell(std::string& word, const Declaration& option) {
  const Names& names = option.allowed.names;
  const auto ends_with = [&](const std::string& ending) { return lower_case(word).ends_with(ending); };
  if (names.empty() || std::ranges::any_of(option.allowed.endings, ends_with)) return;
  const auto found = std::ranges::find(names, lower_case(word));
  if (found == names.end()) {
    throw InputError("{} cannot be {}; {}", option.key, toml_string(word), suggest(word, names));
  }
  word = *found;
}

}  // namespace

std::string to_toml(const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<int64_t>(&value)) return fmt::to_string(*whole);
  if (const auto* text = std::get_if<std::string>(&value)) return toml_string(*text);
  if (const auto* real = std::get_if<double>(&value)) {
    const std::string digits = fmt::to_string(*real);  // the shortest that reads back exactly
    return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  }
  if (const auto* numbers = std::get_if<Numbers>(&value)) {
    return numbers->size() == 1 ? fmt::to_string(numbers->front()) : fmt::format("[{}]", fmt::join(*numbers, ", "));
  }
  Names quoted = std::get<Names>(value);
  for (std::string& name : quoted) name = toml_string(name);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

std::string Declaration::accepts() const {
  if (std::holds_alternative<bool>(fallback)) return "true or false";
  if (std::holds_alternative<int64_t>(fallback)) return "a whole number" + range_in_words(allowed);
  if (std::holds_alternative<double>(fallback)) return "a number" + range_in_words(allowed);
  if (std::holds_alternative<Numbers>(fallback)) return "a number" + range_in_words(allowed) + ", or a list of them";
  const bool list = std::holds_alternative<Names>(fallback);
  if (allowed.names.empty()) return list ? "a list of names" : "text";
  const std::string paths =
      allowed.endings.empty() ? "" : fmt::format(", or the path of a {} file", fmt::join(allowed.endings, " or "));
  return fmt::format("{} {}{}", list ? "a list of" : "one of", fmt::join(allowed.names, ", "), paths);
}

Value Declaration::checked(Value value) const {
  value = converted(std::move(value), fallback);
  const auto* whole = std::get_if<int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  const auto* numbers = std::get_if<Numbers>(&value);
  const bool bad_list =
      numbers != nullptr && !std::ranges::all_of(*numbers, [&](double n) { return in_range(n, allowed); });
  if (value.index() != fallback.index() || bad_list || (real != nullptr && !in_range(*real, allowed)) ||
      (whole != nullptr && !in_range(static_cast<double>(*whole), allowed))) {
    throw InputError("{} must be {}, not {}{}", key, accepts(),
                     std::holds_alternative<std::string>(value) ? "the text " : "", to_toml(value));
  }
  if (auto* word = std::get_if<std::string>(&value)) spell(*word, *this);
  if (auto* words = std::get_if<Names>(&value)) {
    for (std::string& word : *words) spell(word, *this);
  }
  return value;
}

}  // namespace medley
