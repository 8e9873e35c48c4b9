#include <cmath>
#include <map>

#include "data/dictionary/conformance.h"
#include "data/tables/column_profile.h"
#include "data/tables/conditions.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

// To one significant digit.
double rounded_outwards(double value, bool up) {
  if (value == 0) return 0;
  const double exponent = std::floor(std::log10(std::abs(value)));
  const double digits = value / std::pow(10, exponent);
  return std::strtod(fmt::format("{}e{}", up ? std::ceil(digits) : std::floor(digits), exponent).c_str(), nullptr);
}

// Wide enough for other sites' patients, narrow enough for most other units, and no patient's own value.
ValueRange range_around(double least, double greatest) {
  const double span = greatest - least;
  if (least > 0 && least < span / 20) least = 0;
  return {rounded_outwards(least < 0 ? least - span / 2 : least / 2, false),
          rounded_outwards(greatest > 0 ? greatest * 2 : greatest + span, true)};
}

// As in "weight (kg)", "weight [kg]" and "weight_kg".
std::string unit_in(const std::string& name) {
  const size_t start = name.find_last_of("([_");
  if (start == std::string::npos) return "";
  const std::string unit = name.substr(start + 1, name.find_first_of(")]", start) - start - 1);
  return is_unit(unit) && (name[start] != '_' || unit.size() > 1) ? unit : "";
}

Dictionary::Entry number_entry(const std::vector<TableFile>& tables, const std::string& name, const Reading& reading) {
  if (std::ranges::count(reading.dates, folded(name), folded) > 0) return {name, ColumnType::kDate};
  const Spellings spellings(reading);
  std::optional<ValueRange> seen;
  bool binary = true;
  for (const TableFile& table : tables) {
    const Column* column = table.find(name);
    for (size_t row = 0; column != nullptr && row < table.rows(); ++row) {
      const std::optional<double> value = number_in(column->numbers()[row], table.decimal);
      if (!value || spellings.is_missing_number(column->numbers()[row], table.decimal)) continue;
      seen = seen ? ValueRange{std::min(seen->low, *value), std::max(seen->high, *value)} : ValueRange{*value, *value};
      binary = binary && (*value == 0 || *value == 1);
    }
  }
  if (!seen || seen->low == seen->high) return {name, ColumnType::kNumber, unit_in(name)};
  if (binary) return {name, ColumnType::kBinary};
  return {name, ColumnType::kNumber, unit_in(name), range_around(seen->low, seen->high)};
}

Dictionary::Entry category_entry(const std::vector<TableFile>& tables, const std::string& name,
                                 const Reading& reading) {
  constexpr size_t kMostListed = 256;
  const Spellings spellings(reading);
  std::map<std::string, std::string> found;
  Dictionary::Entry entry{name, ColumnType::kCategory};
  for (const TableFile& table : tables) {
    const Column* column = table.find(name);
    for (size_t row = 0; column != nullptr && row < table.rows(); ++row) {
      const std::string_view cell = (*column)[row];
      if (spellings.is_missing_category(cell, table.decimal)) continue;
      const std::string key = spellings.category_key(cell, table.decimal);
      found.try_emplace(key, is_number(key) ? key : std::string(cell));
      if (found.size() > kMostListed) return entry;
    }
  }
  for (const auto& [key, spelling] : found) entry.categories.push_back(spelling);
  std::ranges::sort(entry.categories, comes_before);
  return entry;
}

}  // namespace

Dictionary draft_for_conditions(const std::vector<TableFile>& tables, const Reading& reading) {
  Dictionary drafted;
  for (const std::string& text : reading.where) {
    for (const std::string& name : Condition(text, "data.where").columns()) {
      if (!std::ranges::all_of(tables, [&](const TableFile& table) { return table.find(name) != nullptr; })) continue;
      const bool dates = std::ranges::count(reading.dates, folded(name), folded) > 0;
      const bool codes = std::ranges::count(reading.categorical.value_or(Names()), folded(name), folded) > 0;
      const bool numbers = dates || (!codes && ColumnProfile(tables, name, reading).is_numeric());
      drafted.add(numbers ? number_entry(tables, name, reading) : category_entry(tables, name, reading));
    }
  }
  return drafted;
}

Dictionary draft_dictionary(const std::vector<TableFile>& tables, const Reading& reading,
                            const Dictionary& for_conditions) {
  Dictionary drafted;
  const auto add = [&](const std::string& name, ColumnType type) {
    for (const Dictionary* earlier : {reading.dictionary.get(), &for_conditions}) {
      const Dictionary::Entry* entry = earlier != nullptr ? earlier->find(name) : nullptr;
      const bool category = type == ColumnType::kCategory;
      if (entry != nullptr &&
          (entry->type == ColumnType::kBinary || (entry->type == ColumnType::kCategory) == category))
        return drafted.add(*entry);
    }
    if (type == ColumnType::kBinary) return drafted.add({name, type});
    drafted.add(type == ColumnType::kCategory ? category_entry(tables, name, reading)
                                              : number_entry(tables, name, reading));
  };
  for (const std::string& name : reading.numeric.value_or(Names())) add(name, ColumnType::kNumber);
  for (const std::string& name : reading.categorical.value_or(Names())) add(name, ColumnType::kCategory);
  for (const auto& [name, key] : reading.target_columns()) {
    const bool amount = reading.task == TaskKind::kRegression || name == reading.time;
    const ColumnType other = amount ? ColumnType::kNumber : ColumnType::kBinary;
    add(name, reading.classifies() ? ColumnType::kCategory : other);
  }
  for (const Dictionary* earlier : {reading.dictionary.get(), &for_conditions}) {
    for (size_t i = 0; earlier != nullptr && i < earlier->columns.size(); ++i) drafted.add(earlier->columns[i]);
  }
  return drafted;
}

}  // namespace medley
