#include "data/dictionary/mapped_table.h"

#include <set>

#include "core/text.h"
#include "data/dictionary/dictionary.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

class ColumnMapper {
 public:
  ColumnMapper(const ColumnMapping::Entry& rule, const TableFile& table, const Reading& reading, Departures& departures)
      : rule_(rule), table_(table), spellings_(with_missing(reading, rule.missing)), departures_(departures) {
    for (auto [own, common] : rule.codes) {
      if (number_in(common)) std::ranges::replace(common, '.', table.decimal);
      if (codes_.try_emplace(spellings_.category_key(own), common).first->second != common)
        throw InputError(R"({}: column "{}" has two meanings for the code "{}")", reading.mapping->source, rule.name,
                         own);
    }
  }

  Column mapped(const Column& source) {
    Column column;
    column.name = rule_.name;
    Column numbers;
    for (size_t row = 0; row < table_.rows(); ++row) {
      const std::string cell = mapped_cell(source, row);
      column.add(cell);
      if (source.codes) numbers.add(cell.empty() ? "" : source.numbers()[row]);
    }
    if (source.codes && codes_.empty() && !rule_.converts())
      column.codes = std::make_shared<Column>(std::move(numbers));
    return column;
  }

 private:
  static Spellings with_missing(Reading reading, const Names& more) {
    std::ranges::copy(more, std::back_inserter(reading.missing));
    return Spellings(reading);
  }

  std::string mapped_cell(const Column& source, size_t row) {
    const std::string_view cell = source[row];
    const std::string_view number = source.numbers()[row];
    for (const std::string_view spelling : {cell, number}) {
      const auto code = codes_.empty() ? codes_.end() : codes_.find(spellings_.category_key(spelling, table_.decimal));
      if (code != codes_.end()) return code->second;
    }
    const bool amount = rule_.converts() || !rule_.date_format.empty() || is_number(number);
    if (spellings_.is_missing_category(cell, table_.decimal) ||
        (amount && spellings_.is_missing_number(number, table_.decimal)))
      return "";
    if (!codes_.empty()) return depart("has a value that the mapping's codes lack", row, cell);
    if (!rule_.date_format.empty()) {
      const std::optional<double> days = days_in(cell, rule_.date_format);
      return days ? iso_date(*days) : depart("is no date of the mapping's form", row, cell);
    }
    if (!rule_.converts()) return std::string(cell);
    const std::optional<double> value = sure_number_in(number, table_);
    if (!value) return depart(kNoNumber, row, cell);
    // Fifteen digits drop the product's rounding, and with an exponent no mark can be taken for one between thousands.
    std::string text = fmt::format("{:.14e}", *value * rule_.factor + rule_.offset);
    std::ranges::replace(text, '.', table_.decimal);
    return text;
  }

  std::string depart(std::string_view fault, size_t row, std::string_view cell) {
    departures_.add(table_, rule_.from, fault, row, cell);
    return "";
  }

  const ColumnMapping::Entry& rule_;
  const TableFile& table_;
  Spellings spellings_;
  Departures& departures_;
  std::map<std::string, std::string> codes_;
};

// With no header, a number counts the columns, whatever `data.columns` calls them.
const Column* source_of(const ColumnMapping::Entry& rule, const TableFile& table) {
  for (size_t i = 0; !table.has_header && i < table.columns.size(); ++i) {
    if (rule.from == std::to_string(i + 1)) return &table.columns[i];
  }
  return table.find(rule.from);
}

}  // namespace

std::optional<double> sure_number_in(std::string_view cell, const TableFile& table) {
  const std::optional<double> number = number_in(cell, table.decimal);
  if (!number || table.decimal_is_sure) return number;
  return number_in(cell, table.decimal == '.' ? ',' : '.').value_or(*number) == *number ? number : std::nullopt;
}

Names apply_mapping(TableFile& table, const Reading& reading, const Names& needed, Departures& departures) {
  std::set<std::string> wanted;
  for (const std::string& name : needed) wanted.insert(folded(name));
  std::vector<std::vector<Column>> replacements(table.columns.size());
  std::set<std::string> replaced;
  Names lacking;
  for (const ColumnMapping::Entry& rule : reading.mapping->columns) {
    // One mapping serves all of a site's studies, so it may have faults in columns that this one does not use.
    Departures unused;
    const bool used = needed.empty() || wanted.contains(folded(rule.name));
    replaced.insert(folded(rule.name));
    const Column* source = source_of(rule, table);
    if (source == nullptr) {
      lacking.push_back(fmt::format("\"{:.80}\"", rule.from));
      continue;
    }
    replacements[source - table.columns.data()].push_back(
        ColumnMapper(rule, table, reading, used ? departures : unused).mapped(*source));
  }
  std::vector<Column> columns;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (replacements[i].empty() && !replaced.contains(folded(table.columns[i].name)))
      columns.push_back(std::move(table.columns[i]));
    std::ranges::move(replacements[i], std::back_inserter(columns));
  }
  if (columns.empty())
    throw InputError("{} has none of the columns that {} takes", table.where, reading.mapping->source);
  table.columns = std::move(columns);
  table.index_names();
  return lacking;
}

}  // namespace medley
