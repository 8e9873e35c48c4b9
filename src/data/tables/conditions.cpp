#include "data/tables/conditions.h"

#include <ranges>

#include "data/tables/spellings.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

constexpr std::string_view kIsMissing = " is missing";
constexpr std::string_view kIsNotMissing = " is not missing";

std::string unquoted(std::string_view text) {
  text = trimmed(text);
  const bool quoted = text.size() > 1 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return std::string(quoted ? text.substr(1, text.size() - 2) : text);
}

// The first place of `mark` outside a word or phrase that is quoted.
size_t find_unquoted(std::string_view text, std::string_view mark) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with(mark)) return at;
    const bool opens =
        (text[at] == '"' || text[at] == '\'') && (at == 0 || std::isalnum(static_cast<uint8_t>(text[at - 1])) == 0);
    if (opens && text.find(text[at], at + 1) != std::string_view::npos) at = text.find(text[at], at + 1);
  }
  return std::string_view::npos;
}

std::vector<std::string_view> split_unquoted(std::string_view text, std::string_view mark) {
  std::vector<std::string_view> parts;
  for (size_t at = 0; (at = find_unquoted(text, mark)) != std::string_view::npos; text.remove_prefix(at + mark.size()))
    parts.push_back(text.substr(0, at));
  parts.push_back(text);
  return parts;
}

std::optional<double> number_or_date(std::string_view text, char decimal, const std::string& date_format) {
  const std::optional<double> number = number_in(text, decimal);
  return number ? number : days_in(text, date_format);
}

// A labelled value goes by its label and by its code, and a date by its text and by its number.
bool is_value(const Column& column, size_t row, const std::string& value, char decimal, const Spellings& spellings) {
  const std::optional<double> number = number_or_date(column.numbers()[row], decimal, "");
  return spellings.category_key(column[row], decimal) == spellings.category_key(value) ||
         (number && number == number_or_date(value, '.', ""));
}

}  // namespace

Condition::Condition(std::string text, std::string key) : text_(std::move(text)), key_(std::move(key)) {
  for (const std::string_view part : split_unquoted(text_, " and ")) comparisons_.push_back(parse(trimmed(part)));
}

bool Condition::compares(std::string_view text) {
  return text.find_first_of("<>=") != std::string_view::npos || text.ends_with(" missing");
}

void Condition::refuse(std::string_view why) const { throw InputError("{}: \"{}\" {}", key_, text_, why); }

Condition::Comparison Condition::parse(std::string_view part) const {
  for (const std::string_view ending : {kIsMissing, kIsNotMissing}) {
    if (part.ends_with(ending)) return {unquoted(part.substr(0, part.size() - ending.size())), std::string(ending)};
  }
  size_t at = std::string_view::npos;
  std::string sign;
  for (const char* each : {"<=", ">=", "!=", "==", "=", "<", ">"}) {
    if (const size_t place = find_unquoted(part, each); place < at) std::tie(at, sign) = std::pair(place, each);
  }
  const std::string_view rest = sign.empty() ? "" : trimmed(part.substr(at + sign.size()));
  if (at == 0 || rest.empty() || std::string_view("<>=").find(rest.front()) != std::string_view::npos)
    refuse(R"(should read like "age >= 18", "ward = A, B and sex != M" or "chol is not missing")");
  if (find_unquoted(rest, " or ") != std::string_view::npos)
    refuse(R"(has "or". List a column's values with commas, and put a value that has the word in quotes)");
  Comparison comparison{unquoted(part.substr(0, at)), sign == "==" ? "=" : sign};
  if (sign.front() == '=' || sign.front() == '!') {
    std::ranges::transform(split_unquoted(rest, ","), std::back_inserter(comparison.values), unquoted);
    return comparison;
  }
  const std::optional<double> bound = number_or_date(unquoted(rest), '.', "");
  if (!bound) refuse(fmt::format("needs a number, or a date such as 2024-01-31, after {}", sign));
  comparison.bound = *bound;
  return comparison;
}

Names Condition::columns() const {
  Names names;
  for (const Comparison& comparison : comparisons_) names.push_back(comparison.column);
  return names;
}

std::vector<bool> Condition::met_in(const TableFile& table, const Reading& reading) const {
  const Spellings spellings(reading);
  std::vector<bool> met(table.rows(), true);
  for (const Comparison& comparison : comparisons_) {
    const Column& column = table.at(comparison.column, key_);
    const std::string& sign = comparison.sign;
    for (size_t row = 0; row < table.rows(); ++row) {
      if (!met[row]) continue;
      const auto matches = [&](const std::string& value) {
        return is_value(column, row, value, table.decimal, spellings);
      };
      const bool ordered = sign.front() == '<' || sign.front() == '>';
      if (ordered ? spellings.is_missing_number(column.numbers()[row], table.decimal)
                  : spellings.is_missing_category(column[row], table.decimal)) {
        met[row] = sign == kIsMissing;
      } else if (ordered) {
        met[row] = is_within_bound(comparison, table, row, reading);
      } else {
        met[row] = sign != kIsMissing && std::ranges::any_of(comparison.values, matches) == (sign == "=");
      }
    }
  }
  return met;
}

bool Condition::is_within_bound(const Comparison& comparison, const TableFile& table, size_t row,
                                const Reading& reading) const {
  const std::string_view cell = table.at(comparison.column, key_).numbers()[row];
  const std::optional<double> value = number_or_date(cell, table.decimal, reading.date_format);
  if (!value) {
    refuse(fmt::format(
        "cannot be applied to {}:{}, where \"{:.40}\" is no number or date. Mend it, or add it to data.missing",
        table.where, table.lines[row], cell));
  }
  if (*value == comparison.bound) return comparison.sign.ends_with('=');
  return (*value < comparison.bound) == comparison.sign.starts_with('<');
}

Names Condition::values_absent_from(const std::vector<TableFile>& tables, const Reading& reading) const {
  const Spellings spellings(reading);
  Names absent;
  for (const Comparison& comparison : comparisons_) {
    for (const std::string& value : comparison.values) {
      const auto has_it = [&](const TableFile& table) {
        const Column& column = table.at(comparison.column, key_);
        return std::ranges::any_of(std::views::iota(size_t{0}, table.rows()),
                                   [&](size_t row) { return is_value(column, row, value, table.decimal, spellings); });
      };
      if (std::ranges::none_of(tables, has_it)) absent.push_back(value);
    }
  }
  return absent;
}

}  // namespace medley
