#include "data/tables/spellings.h"

#include <fmt/format.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cmath>

#include "formats/tables/cells.h"

namespace medley {
namespace {

// The first rules knew the capitals of Latin-1, Greek and Cyrillic, full-width forms, and the accents of Latin-1.
std::string folded_by_first_rules(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  static const icu::UnicodeSet known(u"[A-ZÀ-ÞΑ-ΫЀ-Я\uFF01-\uFF5E\\u00A0\\u202F\\u3000]", status);
  const icu::Normalizer2& folder = *icu::Normalizer2::getNFKCCasefoldInstance(status);
  icu::UnicodeString small;
  icu::FilteredNormalizer2(folder, known).normalize(icu::UnicodeString::fromUTF8(text), small, status);
  for (char16_t letter = u'à'; letter <= u'ÿ'; ++letter) {
    if (icu::UnicodeString parts; folder.getDecomposition(letter, parts) != 0) small.findAndReplace(parts, letter);
  }
  return small.toUTF8String<std::string>();
}

bool lists(const Names& keys, const std::string& key) { return std::ranges::find(keys, key) != keys.end(); }

}  // namespace

Spellings::Spellings(const Reading& reading)
    : first_rules_(reading.rules == 1), verbatim_(reading.verbatim.value_or(false)) {
  for (const std::string& cell : reading.missing) {
    missing_.push_back(category_key(cell));
    if (const auto number = shortest_number(trimmed(cell))) missing_numbers_.push_back(*number);
  }
}

std::string Spellings::fold(std::string_view text) const {
  const auto is_wide = [](char c) { return static_cast<unsigned char>(c) >= 0x80; };
  return first_rules_ && std::ranges::any_of(text, is_wide) ? folded_by_first_rules(text) : folded(text);
}

std::string Spellings::category_key(std::string_view cell, char decimal) const {
  cell = trimmed(cell);
  if (verbatim_) return std::string(cell);
  if (const auto number = first_rules_ ? shortest_number(cell, decimal) : std::nullopt) return *number;
  if (cell.size() > 1 && cell.ends_with('.')) cell.remove_suffix(1);
  std::string key = fold(cell);
  if (first_rules_ || !number_in(cell, decimal)) return key;
  if (key.starts_with("−")) key.replace(0, std::string_view("−").size(), "-");
  std::ranges::replace(key, decimal, '.');
  // pandas writes whole numbers in this way as soon as one of them is missing.
  if (key.ends_with(".0") && key.size() > 2) key.resize(key.size() - 2);
  return key;
}

std::string Spellings::label_key(std::string_view cell) const {
  cell = trimmed(cell);
  const std::optional<std::string> number = verbatim_ ? std::nullopt : shortest_number(cell);
  const bool padded = cell.size() > 1 && cell[0] == '0' && cell[1] != '.';
  return number && !padded && number->find_first_of(".e") == std::string::npos ? *number : category_key(cell);
}

bool Spellings::is_missing_number(std::string_view cell, char decimal) const {
  if (is_blank_number(cell)) return true;
  if (missing_.empty()) return false;
  const std::optional<std::string> number = shortest_number(cell, decimal);
  return number ? lists(missing_numbers_, *number) : lists(missing_, category_key(cell, decimal));
}

bool Spellings::is_missing_category(std::string_view cell, char decimal) const {
  return is_blank_word(cell) || (!missing_.empty() && lists(missing_, category_key(cell, decimal)));
}

bool Spellings::is_blank_word(std::string_view cell) const {
  if (verbatim_) return cell.empty();
  // No program writes a missing value as sodium or as a name.
  return is_blank(cell) && (first_rules_ ? !cell.starts_with('-') : cell != "Na" && cell != "Nan");
}

bool Spellings::is_declared_missing(std::string_view label) const {
  return lists(missing_, category_key(label)) || lists(missing_, label_key(label));
}

std::optional<std::string> Spellings::shortest_number(std::string_view cell, char decimal) {
  constexpr double kExactBelow = 1e15;
  const std::optional<double> number = number_in(cell, decimal);
  if (!number || std::abs(*number) >= kExactBelow) return std::nullopt;
  return fmt::to_string(*number + 0.0);
}

}  // namespace medley
