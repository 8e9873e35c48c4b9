#include "data/tables/cohort.h"

#include <cmath>
#include <map>

#include "core/text.h"
#include "data/tables/conditions.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

constexpr const char* kWhereKey = "data.where";
constexpr const char* kSubgroupsKey = "evaluate.subgroups";

// A column that some files lack is optional if they have most of the others, and none that could be it misspelt.
void guess_optional(const std::vector<TableFile>& tables, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  const TableFile& widest =
      *std::ranges::max_element(tables, {}, [](const TableFile& table) { return table.columns.size(); });
  Names lacking;
  for (const TableFile& table : tables) {
    const auto is_known = [&](const Column& column) { return widest.find(column.name) != nullptr; };
    if (!table.has_header || 2 * table.columns.size() <= widest.columns.size() ||
        !std::ranges::all_of(table.columns, is_known))
      return;
    for (const Column& column : widest.columns) {
      if (table.find(column.name) == nullptr && std::ranges::count(lacking, column.name) == 0)
        lacking.push_back(column.name);
    }
  }
  reading.optional = lacking;
}

void add_optional(TableFile& table, RawSamples& records) {
  for (const std::string& name : records.preparation.reading.optional) {
    if (table.find(name) != nullptr) continue;
    Column& column = table.columns.emplace_back();
    column.name = name;
    for (size_t row = 0; row < table.rows(); ++row) column.add("");
    table.index_names();
    records.warn(fmt::format("{} has no column \"{}\", which under data.optional is missing in all its rows",
                             table.where, name));
  }
}

void convert_dates(TableFile& table, const Reading& reading) {
  const Spellings spellings(reading);
  for (const std::string& name : reading.dates) {
    if (!reading.needs_labels() && table.find(name) == nullptr) continue;
    Column& dates = table.columns[&table.at(name, "data.dates") - table.columns.data()];
    Column numbers;
    numbers.name = dates.name;
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::optional<double> days = days_in(dates[row], reading.date_format);
      if (!days && !spellings.is_missing_number(dates[row], table.decimal)) {
        throw InputError(
            R"({}:{}: "{:.40}" in column "{}" is no date like 2024-01-31. Mend it, add it to data.missing, or give its )"
            R"(form, as in data.date_format = "%d.%m.%Y")",
            table.where, table.lines[row], dates[row], dates.name);
      }
      // With four decimals or more, no mark can be taken for one between thousands.
      std::string text = !days ? "" : fmt::format("{:.{}f}", *days, *days == std::floor(*days) ? 0 : 8);
      std::ranges::replace(text, '.', table.decimal);
      numbers.add(text);
    }
    dates = std::move(numbers);
  }
}

Column kept_cells(const Column& column, const std::vector<bool>& kept) {
  Column fewer;
  fewer.name = column.name;
  fewer.repeats = column.repeats;
  if (column.codes) fewer.codes = std::make_shared<Column>(kept_cells(*column.codes, kept));
  for (size_t row = 0; row < kept.size(); ++row) {
    if (kept[row]) fewer.add(column[row]);
  }
  return fewer;
}

void warn_of_absent_values(const Condition& condition, const std::string& text, const char* key,
                           const std::vector<TableFile>& tables, RawSamples& records) {
  const Names absent = condition.values_absent_from(tables, records.preparation.reading);
  if (!absent.empty()) records.warn(fmt::format("{}: \"{}\" names {}, which no row has", key, text, first_few(absent)));
}

void count_removed(const TableFile& table, const Entry& file, const std::vector<bool>& met, const Reading& reading,
                   Removal& removal) {
  const Spellings spellings(reading);
  const Column* clients = reading.client.empty() ? nullptr : table.find(reading.client);
  for (size_t row = 0; row < met.size(); ++row) {
    if (!met[row]) ++removal.by_client[spellings.label_key(clients != nullptr ? (*clients)[row] : file.client)];
  }
}

void keep_eligible(std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  for (const std::string& text : reading.where) {
    const Condition condition(text, kWhereKey);
    warn_of_absent_values(condition, text, kWhereKey, tables, records);
    Removal& removal = records.preparation.removals.emplace_back(text);
    int64_t removed = 0;
    int64_t left = 0;
    for (TableFile& table : tables) {
      const std::vector<bool> met = condition.met_in(table, reading);
      count_removed(table, files[&table - tables.data()], met, reading, removal);
      for (Column& column : table.columns) column = kept_cells(column, met);
      size_t row = 0;
      removed += static_cast<int64_t>(std::erase_if(table.lines, [&](int64_t /*line*/) { return !met[row++]; }));
      left += std::ssize(table.lines);
    }
    if (left == 0) throw InputError("{}: \"{}\" leaves no row of {}", kWhereKey, text, tables.front().where);
    records.note(fmt::format("{} \"{}\" removes {} rows, and leaves {}", kWhereKey, text, with_commas(removed),
                             with_commas(left)));
  }
}

Names subgroups_by(const std::string& name, const std::vector<TableFile>& tables, const Reading& reading) {
  constexpr size_t kMostValues = 12;
  const Spellings spellings(reading);
  std::map<std::string, std::string, decltype(&comes_before)> values(comes_before);
  for (const TableFile& table : tables) {
    const Column& column = table.at(name, kSubgroupsKey);
    for (size_t row = 0; row < table.rows() && values.size() <= kMostValues; ++row) {
      if (spellings.is_missing_category(column[row], table.decimal)) continue;
      const std::string key = spellings.category_key(column[row], table.decimal);
      values.try_emplace(key, is_number(key) ? key : std::string(column[row]));
    }
  }
  if (values.size() > kMostValues) {
    throw InputError(R"({0}: column "{1}" has more than {2} values. Give bands, as in ["{1} < 65", "{1} >= 65"])",
                     kSubgroupsKey, name, kMostValues);
  }
  Names conditions;
  for (const auto& [key, value] : values) {
    const bool plain = value.find_first_of(",<>=") == std::string::npos && value.find(" and ") == std::string::npos &&
                       value.find(" or ") == std::string::npos;
    conditions.push_back(fmt::format("{0} = {2}{1}{2}", name, value, plain ? "" : "\""));
  }
  return conditions;
}

void settle_subgroups(const std::vector<TableFile>& tables, RawSamples& records) {
  Reading& reading = records.preparation.reading;
  Names conditions;
  for (const std::string& text : reading.subgroups) {
    if (Condition::compares(text)) warn_of_absent_values({text, kSubgroupsKey}, text, kSubgroupsKey, tables, records);
    std::ranges::copy(Condition::compares(text) ? Names{text} : subgroups_by(text, tables, reading),
                      std::back_inserter(conditions));
  }
  if (std::ssize(conditions) > kMaxSubgroups)
    throw PastLimit("{} gives {} subgroups, and the limit is {}", kSubgroupsKey, conditions.size(), kMaxSubgroups);
  reading.subgroups = conditions;
}

}  // namespace

void select_cohort(std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  if (reading.guesses() && reading.optional.empty() && tables.size() > 1) guess_optional(tables, records);
  for (TableFile& table : tables) {
    add_optional(table, records);
    convert_dates(table, reading);
  }
  if (!reading.needs_labels()) return;
  settle_subgroups(tables, records);
  keep_eligible(tables, files, records);
}

void mark_subgroups(const TableFile& table, std::vector<Tags>& tags, RawSamples& records) {
  const Reading& reading = records.preparation.reading;
  // New data need not have the columns that served only to choose rows.
  const auto met_in = [&](const std::string& text, const char* key) {
    const Condition condition(text, key);
    const auto is_absent = [&](const std::string& name) { return table.find(name) == nullptr; };
    const bool binding = reading.needs_labels() || (reading.where_is_binding && key == std::string_view(kWhereKey));
    if (binding || std::ranges::none_of(condition.columns(), is_absent)) return condition.met_in(table, reading);
    records.preparation.unapplied.push_back(
        fmt::format("{} \"{}\" is not applied, since {} lacks its column", key, text, table.where));
    return std::vector<bool>();
  };
  for (size_t i = 0; i < reading.subgroups.size(); ++i) {
    const std::vector<bool> met = met_in(reading.subgroups[i], kSubgroupsKey);
    for (size_t row = 0; row < met.size(); ++row) tags[row].subgroups[i] = met[row];
  }
  for (const std::string& text : reading.needs_labels() ? Names() : reading.where) {
    const std::vector<bool> met = met_in(text, kWhereKey);
    for (size_t row = 0; row < met.size(); ++row) tags[row].eligible = tags[row].eligible && met[row];
  }
}

}  // namespace medley
