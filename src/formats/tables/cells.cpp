#include "formats/tables/cells.h"

#include <fmt/format.h>
#include <unicode/normalizer2.h>
#include <unicode/ucurr.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/text.h"

namespace medley {
namespace {

using namespace std::string_view_literals;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

size_t digits_at(std::string_view text) { return std::ranges::find_if_not(text, is_digit) - text.begin(); }

// Removes the first of `prefixes` that the text has.
bool eat(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  const auto* found = std::ranges::find_if(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
  if (found != prefixes.end()) text.remove_prefix(found->size());
  return found != prefixes.end();
}

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
  if (error != std::errc() || end != std::to_address(text.end()) || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// "CHF 114", "Fr. 5.50" or "US$5", given what stands before the digits.
bool is_currency(std::string_view sign) {
  while (sign.ends_with('-') || sign.ends_with('.') || sign.ends_with(' ')) sign.remove_suffix(1);
  if (sign.ends_with('$') || is_listed(lower_case(sign), " fr sfr kr rs rp rm rmb zł kč ft lei ")) return true;
  UErrorCode status = U_ZERO_ERROR;
  const std::u16string code(sign.begin(), sign.end());
  return code.size() == 3 && ucurr_isAvailable(code.c_str(), U_DATE_MIN, U_DATE_MAX, &status) != 0;
}

bool separates_words(int32_t code) {
  if (code < 0x80) return !is_digit(static_cast<char>(code)) && (code < 'a' || code > 'z');
  return code < 0xC0 || (code >= 0x2000 && code <= 0x206F) || (code >= 0x3000 && code <= 0x303F) ||
         (code >= 0xFE00 && code <= 0xFF0F);
}

bool stands_alone(int32_t code) { return (code >= 0x2E80 && code <= 0x9FFF) || code >= 0x1F000; }

}  // namespace

std::string_view trimmed(std::string_view cell) {
  while (eat(cell, {" ", "\t", "\u00A0"})) continue;
  while (cell.ends_with(' ') || cell.ends_with('\t') || cell.ends_with("\u00A0"))
    cell.remove_suffix(cell.ends_with("\u00A0") ? 2 : 1);
  return cell;
}

std::string folded(std::string_view text) {
  if (std::ranges::none_of(text, [](char c) { return static_cast<unsigned char>(c) >= 0x80; })) return lower_case(text);
  UErrorCode status = U_ZERO_ERROR;
  icu::UnicodeString small =
      icu::Normalizer2::getNFKCCasefoldInstance(status)->normalize(icu::UnicodeString::fromUTF8(text), status);
  return small.findAndReplace(u"i\u0307", u"i").findAndReplace(u"ı", u"i").toUTF8String<std::string>();
}

bool is_blank(std::string_view cell) {
  constexpr std::array kBlanks{"?"sv,    "na"sv,   "n/a"sv,  "n.a."sv, "nan"sv,
                               "-nan"sv, "null"sv, "#n/a"sv, "<na>"sv, "\\n"sv};
  if (cell.empty()) return true;
  return cell.size() <= 4 && !is_digit(cell[0]) && std::ranges::find(kBlanks, folded(cell)) != kBlanks.end();
}

bool is_blank_number(std::string_view cell) {
  constexpr std::array kBlanks{"-"sv, "--"sv, "–"sv, "—"sv, "."sv, "None"sv, "none"sv, "NONE"sv};
  return is_blank(cell) || (!is_digit(cell[0]) && std::ranges::find(kBlanks, cell) != kBlanks.end());
}

std::optional<double> number_in(std::string_view cell, char decimal) {
  constexpr size_t kLongest = 400;
  if (cell.empty() || cell.size() > kLongest) return std::nullopt;
  if (decimal == '.') {
    if (const std::optional<double> value = plain_number(cell)) return value;
  }
  std::string plain = eat(cell, {"-", "−"}) ? "-" : "";
  if (plain.empty()) eat(cell, {"+"});
  const size_t first = digits_at(cell);
  if (first == 0 && !cell.starts_with(decimal)) return std::nullopt;
  const bool may_be_grouped = first >= 1 && first <= 3 && cell[0] != '0';
  plain += cell.substr(0, first);
  cell.remove_prefix(first);
  const std::string_view other = decimal == '.' ? "," : ".";
  while (may_be_grouped && eat(cell, {other, " ", "'", "’", "\u00A0", "\u202F"})) {
    if (digits_at(cell) != 3) return std::nullopt;
    plain += cell.substr(0, 3);
    cell.remove_prefix(3);
  }
  if (cell.find(other) != std::string_view::npos) return std::nullopt;
  plain += cell;
  std::ranges::replace(plain, decimal, '.');
  return plain_number(plain);
}

bool is_number(std::string_view cell) { return number_in(cell, '.') || number_in(cell, ','); }

bool begins_with_number(std::string_view cell) {
  const size_t digit = cell.find_first_of("0123456789");
  return digit != std::string_view::npos && std::ranges::none_of(cell.substr(0, digit), is_letter);
}

bool is_written_date(std::string_view cell) {
  constexpr std::string_view kNames =
      " jan january feb february mar march apr april may jun june jul july aug august sep sept september oct october "
      "nov november dec december mon monday tue tuesday wed wednesday thu thursday fri friday sat saturday sun sunday ";
  constexpr size_t kMostWords = 3;
  std::vector<std::string> words;
  size_t numbers = 0;
  bool year = false;
  for_each_word(folded(cell), [&](std::string_view word) {
    year |= word.size() == 4 && digits_at(word) == 4 && (word.starts_with("19") || word.starts_with("20"));
    if (is_digit(word.front())) {
      ++numbers;
    } else {
      words.emplace_back(word.begin(), std::ranges::find_if(word, is_digit));
    }
    return words.size() <= kMostWords;
  });
  return numbers > 0 && !words.empty() && words.size() <= kMostWords &&
         (is_listed(words.front(), kNames) || (year && numbers >= 2));
}

bool is_number_like(std::string_view cell) {
  const size_t digit = cell.find_first_of("0123456789");
  if (digit == std::string_view::npos) return false;
  return begins_with_number(cell) || is_currency(trimmed(cell.substr(0, digit))) || is_written_date(cell);
}

bool is_unit(std::string_view cell) {
  constexpr std::string_view kUnits =
      " kg g mg μg ug ng lb lbs oz km m cm mm μm um nm in ft l dl ml s sec ms min h hr hours d days weeks months y yr "
      "yrs years mmhg pa kpa hpa bar psi bpm rpm hz khz v mv a ma w kw kwh n c k deg degc degf mmol mol iu u db ppm "
      "kcal "
      "m2 m3 eur usd chf gbp € $ £ ";
  constexpr size_t kLongest = 20;
  return cell.size() <= kLongest &&
         (cell.starts_with('(') || cell.starts_with('[') || cell.starts_with("°") ||
          cell.find_first_of("/%") != std::string_view::npos || is_listed(folded(cell), kUnits));
}

std::vector<std::string> words_of_name(std::string_view name) {
  std::string spaced;
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z' && !spaced.empty() && spaced.back() >= 'a' && spaced.back() <= 'z') spaced += ' ';
    spaced += c;
  }
  std::vector<std::string> words;
  for_each_word(folded(spaced), [&](std::string_view word) {
    words.emplace_back(word);
    return true;
  });
  return words;
}

bool is_listed(std::string_view word, std::string_view list) {
  return !word.empty() && word.find(' ') == std::string_view::npos &&
         list.find(fmt::format(" {} ", word)) != std::string_view::npos;
}

bool comes_before(std::string_view a, std::string_view b) {
  const std::optional<double> x = plain_number(a);
  const std::optional<double> y = plain_number(b);
  if (x.has_value() != y.has_value()) return x.has_value();
  if (x != y) return x < y;
  while (!a.empty() && !b.empty()) {
    const size_t m = digits_at(a);
    const size_t n = digits_at(b);
    if (m > 0 && n > 0 && m != n) return m < n;
    const size_t size = m > 0 && n > 0 ? m : 1;
    if (a.substr(0, size) != b.substr(0, size)) return a.substr(0, size) < b.substr(0, size);
    a.remove_prefix(size);
    b.remove_prefix(size);
  }
  return a.size() < b.size();
}

void for_each_word(std::string_view text, const std::function<bool(std::string_view)>& visit) {
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = first_character(text.substr(at));
    const bool separates = separates_words(code);
    if (separates || stands_alone(code)) {
      if (at > start && !visit(text.substr(start, at - start))) return;
      if (!separates && !visit(text.substr(at, size))) return;
      start = at + size;
    }
    at += size;
  }
  if (start < text.size()) visit(text.substr(start));
}

// FNV-1a, and then SplitMix64's finaliser so that every bit depends on every byte.
uint64_t hash_of(std::string_view key) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : key) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  hash = (hash ^ hash >> 30U) * 0xBF58476D1CE4E5B9;
  hash = (hash ^ hash >> 27U) * 0x94D049BB133111EB;
  return (hash ^ hash >> 31U) >> 12U;
}

}  // namespace medley
