#include "data/dictionary/conformance.h"

#include <cmath>
#include <set>

#include "core/text.h"
#include "data/dictionary/mapped_table.h"
#include "data/reading_options.h"
#include "data/sources/labels.h"
#include "data/sources/targets.h"
#include "data/tables/conditions.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

bool lists_column(const Names& names, const std::string& name) {
  return std::ranges::count(names, folded(name), folded) > 0;
}

class TableCheck {
 public:
  TableCheck(const TableFile& table, const Reading& reading, Departures& departures)
      : table_(table), reading_(reading), spellings_(reading), departures_(departures), eligible_(table.rows(), true) {
    for (const std::string& text : reading.where) {
      const Condition condition(text, "data.where");
      std::ranges::copy(condition.columns(), std::back_inserter(read_in_all_rows_));
      try {
        const std::vector<bool> met = condition.met_in(table, reading);
        for (size_t row = 0; row < met.size(); ++row) eligible_[row] = eligible_[row] && met[row];
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the check of its column says more
      }
    }
  }

  void check(const Dictionary::Entry& entry, const Column& column) {
    const ColumnMapping::Entry plain{.from = column.name};
    const ColumnMapping::Entry* found = reading_.mapping ? reading_.mapping->find(entry.name) : nullptr;
    const ColumnMapping::Entry& rule = found != nullptr ? *found : plain;
    check_unit(entry, rule);
    const bool all_rows = entry.type == ColumnType::kDate || lists_column(read_in_all_rows_, entry.name);
    std::vector<size_t> rows;
    for (size_t row = 0; row < table_.rows(); ++row) {
      if (all_rows || eligible_[row]) rows.push_back(row);
    }
    if (entry.type == ColumnType::kCategory) return check_categories(entry, rule.from, column, rows);
    std::erase_if(rows,
                  [&](size_t row) { return spellings_.is_missing_number(column.numbers()[row], table_.decimal); });
    if (entry.type != ColumnType::kDate) return check_numbers(entry, rule, column.numbers(), rows);
    for (const size_t row : rows) {
      if (!days_in(column[row], reading_.date_format))
        departures_.add(table_, rule.from, "is no date like 2024-01-31", row, column[row]);
    }
  }

 private:
  void check_categories(const Dictionary::Entry& entry, const std::string& name, const Column& column,
                        const std::vector<size_t>& rows) {
    if (entry.categories.empty()) return;
    const bool label = folded(entry.name) == folded(reading_.label);
    Names quoted;
    std::set<std::string> keys;
    for (const std::string& category : entry.categories) {
      quoted.push_back(fmt::format("\"{:.40}\"", category));
      keys.insert(key_of(category, '.', label));
    }
    const std::string unknown = "is none of " + first_few(quoted, 8);
    for (const size_t row : rows) {
      const std::string_view cell = column[row];
      const bool missing = spellings_.is_missing_category(cell, table_.decimal) || (label && is_blank_number(cell));
      if (!missing && !keys.contains(key_of(cell, table_.decimal, label)))
        departures_.add(table_, name, unknown, row, cell);
    }
  }

  void check_numbers(const Dictionary::Entry& entry, const ColumnMapping::Entry& rule, const Column& column,
                     const std::vector<size_t>& rows) {
    const ValueRange range = rule.range.value_or(entry.range.value_or(ValueRange{-HUGE_VAL, HUGE_VAL}));
    const std::string outside =
        fmt::format("lies outside {} to {}{}{}{}", range.low, range.high, entry.unit.empty() ? "" : " ", entry.unit,
                    rule.converts() ? ", once converted," : "");
    for (const size_t row : rows) {
      const std::optional<double> value = number_of(column[row], entry);
      if (!value) {
        departures_.add(table_, rule.from, entry.type == ColumnType::kBinary ? "is not 0 or 1" : kNoNumber, row,
                        column[row]);
      } else if (eligible_[row] && (*value < range.low || *value > range.high)) {
        departures_.add(table_, rule.from, outside, row, fmt::format("{:.6g}", *value));
      }
    }
  }

  void check_unit(const Dictionary::Entry& entry, const ColumnMapping::Entry& rule) {
    if (rule.unit.empty() || entry.unit.empty()) return;
    const bool same = folded(rule.unit) == folded(entry.unit);
    if (same && rule.converts())
      departures_.add(table_, rule.from,
                      fmt::format("is in the dictionary's unit already, {}, and the mapping converts it", entry.unit));
    if (same || rule.converts() || rule.states_factor) return;
    departures_.add(
        table_, rule.from,
        fmt::format(
            "is in {}, the dictionary has {}, and the mapping has no factor. If both are one unit, write factor = 1",
            rule.unit, entry.unit));
  }

  std::string key_of(std::string_view cell, char decimal, bool label) const {
    const std::string key = spellings_.category_key(cell, decimal);
    return label ? spellings_.label_key(key) : key;
  }

  // A target may say yes or no, and an input must be a number.
  std::optional<double> number_of(std::string_view cell, const Dictionary::Entry& entry) const {
    if (entry.type == ColumnType::kNumber) return sure_number_in(cell, table_);
    const std::optional<double> flag = flag_in(cell, table_.decimal);
    return flag && !is_number(cell) && lists_column(reading_.numeric.value_or(Names()), entry.name) ? std::nullopt
                                                                                                    : flag;
  }

  const TableFile& table_;
  const Reading& reading_;
  Spellings spellings_;
  Departures& departures_;
  std::vector<bool> eligible_;
  Names read_in_all_rows_;
};

void check_presence(const TableFile& table, const Names& needed, const Reading& reading, Departures& departures) {
  Names spare;
  bool first = true;
  if (std::ranges::all_of(needed, [&](const std::string& name) { return table.find(name) != nullptr; })) return;
  for (const Column& column : table.columns) {
    if (!lists_column(needed, column.name)) spare.push_back(fmt::format("\"{:.80}\"", column.name));
  }
  for (const std::string& name : needed) {
    if (table.find(name) != nullptr || lists_column(reading.optional, name)) continue;
    const ColumnMapping::Entry* rule = reading.mapping ? reading.mapping->find(name) : nullptr;
    const std::string& sought = rule != nullptr ? rule->from : name;
    const std::string hint = std::exchange(first, false) && !spare.empty()
                                 ? ". The columns that the study does not use are " + first_few(spare, 12)
                                 : "";
    departures.add(table, sought,
                   fmt::format("is missing{}{}",
                               sought == name ? "" : fmt::format(", from which the mapping takes \"{}\"", name), hint));
  }
}

void check_entries(const TableFile& table, const Names& needed, Departures& departures, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  TableCheck check(table, reading, departures);
  Names absent;
  std::set<std::string> used;
  for (const std::string& name : needed) used.insert(folded(name));
  for (const Dictionary::Entry& entry : reading.dictionary->columns) {
    const Column* column = table.find(entry.name);
    if (column == nullptr && !lists_column(reading.optional, entry.name))
      absent.push_back(fmt::format("\"{:.80}\"", entry.name));
    if (column != nullptr &&
        (reading.numeric ? used.contains(folded(entry.name)) : !lists_column(reading.ignore, entry.name)))
      check.check(entry, *column);
  }
  if (!absent.empty() && reading.needs_labels() && !reading.at_site)
    records.warn(fmt::format("the dictionary has entries for {}, which {} lacks, so those entries check nothing",
                             first_few(absent), table.where));
}

[[noreturn]] void refuse_departures(const Names& lines, const Reading& reading) {
  throw DataDisagrees(
      "the data departs from the {} in {}:\n  {}\nMend the data, or say in {} what its names, codes and units mean",
      reading.dictionary ? "dictionary" : "mapping",
      lines.size() == 1 ? "one way" : fmt::format("{} ways", lines.size()), fmt::join(lines, "\n  "),
      reading.mapping ? reading.mapping->source : "a mapping");
}

}  // namespace

void conform_tables(std::vector<TableFile>& tables, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  if (!reading.dictionary && !reading.mapping) return;
  const Names needed = reading.used_columns();
  Departures binding;
  Departures doubtful;
  for (TableFile& table : tables) {
    const Names lacking =
        reading.mapping ? apply_mapping(table, reading, reading.numeric ? needed : Names(), binding) : Names();
    // New data may well lack its targets.
    if (!lacking.empty() && (reading.needs_labels() || reading.at_site))
      records.warn(fmt::format("{} has rules for {}, which {} lacks, so those rules do nothing",
                               reading.mapping->source, first_few(lacking), table.where));
    if (reading.at_site || (reading.mapping && reading.needs_labels())) check_presence(table, needed, reading, binding);
    if (reading.dictionary) check_entries(table, needed, reading.at_site ? binding : doubtful, records);
  }
  if (const Names lines = binding.lines(); !lines.empty()) refuse_departures(lines, reading);
  for (const std::string& line : doubtful.lines()) records.warn("against the dictionary, " + line);
  // These two belong to the file on which the study was drafted.
  for (std::string* name : {&reading.client, &reading.id}) {
    if (reading.at_site && tables.front().find(*name) == nullptr) name->clear();
  }
}

void add_levels_of_dictionary(Preparation& preparation) {
  const Reading& reading = preparation.reading;
  const Names columns = reading.categorical.value_or(Names());
  const Spellings spellings(reading);
  preparation.levels.resize(columns.size());
  for (size_t i = 0; reading.dictionary && i < columns.size(); ++i) {
    const Dictionary::Entry* entry = reading.dictionary->find(columns[i]);
    if (entry == nullptr) continue;
    preparation.levels[i][static_cast<double>(hash_of(""))] = "";
    for (const std::string& name : entry->type == ColumnType::kBinary ? Names{"0", "1"} : entry->categories)
      preparation.levels[i][static_cast<double>(hash_of(spellings.category_key(name)))] = name;
  }
}

void pin_by_dictionary(Config& config) {
  RawSamples records{.preparation = {.reading = Reading::from(config)}};
  Reading& reading = records.preparation.reading;
  if (!reading.dictionary) return;
  if (reading.target_columns().front().first.empty())
    config.refuse(options::kDictionary, "the data is not here, so name the column to predict too, as in data.label");
  if (!reading.numeric && !reading.text && reading.images.empty()) {
    Names others = reading.ignore;
    others.insert(others.end(), {reading.client, reading.group, reading.side, reading.id});
    for (const auto& [name, key] : reading.target_columns()) others.push_back(name);
    Names categorical = reading.categorical.value_or(Names());
    Names numeric;
    for (const Dictionary::Entry& entry : reading.dictionary->columns) {
      if (lists_column(others, entry.name) || lists_column(categorical, entry.name)) continue;
      (entry.type == ColumnType::kCategory ? categorical : numeric).push_back(entry.name);
      if (entry.type == ColumnType::kDate && !lists_column(reading.dates, entry.name)) {
        reading.dates.push_back(entry.name);
        config.set(options::kDates, reading.dates);
      }
    }
    reading.numeric = numeric;
    reading.categorical = categorical;
  }
  if (const Dictionary::Entry* label = reading.dictionary->find(reading.label);
      label != nullptr && reading.classifies()) {
    const Place place{std::make_shared<const std::string>(config[options::kDictionary])};
    for (const std::string& name : label->type == ColumnType::kBinary ? Names{"0", "1"} : label->categories)
      records.tags.push_back({.place = place, .label = name});
    if (!records.tags.empty()) classes_of(records);
  }
  reading.pin(config);
}

}  // namespace medley
