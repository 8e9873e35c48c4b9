#include "data/tables/column_leaks.h"

#include <cmath>
#include <set>
#include <unordered_map>

#include "data/sources/sides.h"
#include "data/split/leaks.h"
#include "data/tables/column_names.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

constexpr size_t kManyValues = 20;

// The rows that have a value in one column.
struct Values {
  size_t rows = 0;
  size_t distinct = 0;
  size_t runs = 0;           // of one value, in the files' order
  size_t disagreements = 0;  // rows whose label is not that of the first row with their value
  double chance = 0;         // that two rows have different labels
  size_t classes = 0;
  std::vector<std::pair<double, std::string_view>> numbers;  // with their labels; empty unless all are numbers
  bool whole = true;
  bool monotone = true;  // within each file

  size_t repeats() const { return rows - distinct; }
};

template <class Cells>
void count_values(const Cells& cells, Values& values) {
  std::unordered_map<std::string_view, std::string_view> first_labels;
  std::unordered_map<std::string_view, double> classes;
  first_labels.reserve(cells.size());
  for (size_t i = 0; i < cells.size(); ++i) {
    values.disagreements += first_labels.try_emplace(cells[i].text, cells[i].label).first->second != cells[i].label;
    values.runs += i == 0 || cells[i].text != cells[i - 1].text;
    ++classes[cells[i].label];
  }
  values.rows = cells.size();
  values.distinct = first_labels.size();
  values.classes = classes.size();
  values.chance = 1;
  for (const auto& [label, count] : classes) values.chance -= std::pow(count / static_cast<double>(cells.size()), 2);
}

template <class Cells>
void read_numbers(const Cells& cells, Values& values) {
  std::set<bool> directions;
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::optional<double> number = number_in(cells[i].text, cells[i].table->decimal);
    if (!number) return values.numbers.clear();
    values.whole &= *number == std::floor(*number);
    if (i > 0 && cells[i].table == cells[i - 1].table && *number != values.numbers.back().first)
      directions.insert(*number > values.numbers.back().first);
    values.numbers.emplace_back(*number, cells[i].label);
  }
  values.monotone = directions.size() == 1;
}

// How often the label changes as the number rises. Sorts the numbers.
size_t changes_of_label(Values& values) {
  std::ranges::sort(values.numbers);
  size_t changes = 0;
  for (size_t i = 1; i < values.numbers.size(); ++i)
    changes += values.numbers[i].second == values.numbers[i - 1].second ? 0 : 1;
  return changes;
}

// Seconds to nanoseconds since 1970, from 1995 to 2049, or days written as 20240131.
bool is_timestamp(double number) {
  if (number >= 19'700'101 && number <= 20'491'231) return true;
  while (number > 1e11) number /= 1000;
  return number >= 8e8 && number <= 2.5e9;
}

bool follows_order(Values& values, const std::string& name, bool all_rows) {
  if (values.numbers.empty() || values.distinct <= kManyValues) return false;
  const auto [least, greatest] = std::ranges::minmax(values.numbers);
  const double span = greatest.first - least.first + 1;
  const bool varied = 2 * values.distinct > values.rows;
  const bool named = is_called_order(name) || (varied && is_timestamp(least.first) && is_timestamp(greatest.first));
  const bool counts = values.whole && span <= 1.1 * static_cast<double>(values.distinct);
  if (values.monotone && (named || (counts && values.runs == values.rows))) return true;
  if (counts && values.repeats() == 0 && all_rows) return true;
  // A table that was sorted by label when it was numbered or stamped, whether or not it has been shuffled since.
  return varied && (values.monotone || named) && values.classes > 1 && values.classes < values.distinct / 4 &&
         changes_of_label(values) < 2 * values.classes;
}

// Rows that share a value share their label far beyond chance, and not because the label follows from the value's size.
bool is_pure(Values& values) {
  constexpr double kTelling = 10;
  const double by_chance = static_cast<double>(values.repeats()) * values.chance;
  if (values.distinct <= kManyValues || values.repeats() < values.distinct || by_chance < kTelling ||
      static_cast<double>(values.disagreements) > by_chance / 20 || values.distinct < 4 * values.classes) {
    return false;
  }
  if (values.numbers.empty() || (values.whole && values.runs == values.distinct)) return true;
  return static_cast<double>(changes_of_label(values)) > static_cast<double>(values.distinct) * values.chance / 2;
}

template <class Cells>
bool gives_sides(const Cells& cells, const std::string& column) {
  std::set<Side> sides;
  for (const auto& cell : cells) {
    const std::optional<Side> side = side_in(cell.text, column);
    if (!side) return false;
    sides.insert(*side);
  }
  return sides.size() > 1 && sides.contains(Side::kTrain);
}

}  // namespace

LeakFinder::LeakFinder(const std::vector<TableFile>& tables, const std::vector<Entry>& files, const Reading& reading)
    : tables_(tables),
      files_(files),
      reading_(reading),
      rows_looked_at_(std::clamp<size_t>(2'000'000 / tables.front().columns.size(), 1000, 50'000)) {}

// The first rows of each file, and as many of its last, since a table is often sorted.
std::vector<LeakFinder::Cell> LeakFinder::cells_of(const std::string& column, size_t most) const {
  const size_t at_each_end = std::max<size_t>(most / tables_.size() / 2, 50);
  std::vector<Cell> cells;
  for (const TableFile& table : tables_) {
    const Column* values = table.find(column);
    const Column* labels = table.find(reading_.target_columns().back().first);
    for (size_t row = 0; values != nullptr && labels != nullptr && row < table.rows(); ++row) {
      if (row == at_each_end) row = std::max(row, table.rows() - at_each_end);
      if (!is_blank_number((*values)[row])) cells.push_back({(*values)[row], (*labels)[row], &table});
    }
  }
  return cells;
}

Leak LeakFinder::leak_in(const std::string& column) const {
  const bool patient = is_called_patient(column) || folded(column) == "id" || column == reading_.id;
  const std::vector<Cell> cells = cells_of(column, patient ? kMaxRows : rows_looked_at_);
  if (gives_sides(cells, column)) return Leak::kSide;
  Values values;
  count_values(cells, values);
  if (is_called_split(column) && values.distinct > 1 && values.distinct <= kManyValues) return Leak::kFold;
  read_numbers(cells, values);
  const bool numbers_each_file = values.monotone && values.runs == values.rows && !is_called_patient(column);
  if (patient && values.repeats() > 0 && values.distinct > 3 && !(numbers_each_file && !values.numbers.empty()))
    return Leak::kPatient;
  const bool dates =
      values.numbers.empty() && !cells.empty() && (days_in(cells.front().text) || is_written_date(cells.front().text));
  if (is_pure(values)) return values.whole && !dates ? Leak::kPatient : Leak::kPure;
  const bool all_rows = values.rows < rows_looked_at_;
  return follows_order(values, column, all_rows) ? Leak::kOrder : Leak::kNone;
}

bool LeakFinder::stays_on_one_side(const std::string& column) const {
  std::unordered_map<std::string_view, Side> first_sides;
  std::set<Side> sides;
  for (const TableFile& table : tables_) {
    const Column* values = table.find(column);
    const Side of_file = files_[&table - tables_.data()].side;
    const Column* given = reading_.side.empty() ? nullptr : table.find(reading_.side);
    for (size_t row = 0; values != nullptr && row < table.rows(); ++row) {
      const Side side = given == nullptr ? of_file : side_in((*given)[row], given->name).value_or(of_file);
      if (first_sides.try_emplace((*values)[row], side).first->second != side) return false;
      sides.insert(side);
    }
  }
  return sides.size() > 1;
}

std::string describe_leak(Leak leak, const std::string& column) {
  const std::string name = to_toml(column);
  switch (leak) {
    case Leak::kSide:
      return likely_leak(
          fmt::format("column {0} says which rows are for testing, but is taken for a predictor. Set "
                      "data.side = {0}",
                      name));
    case Leak::kFold:
      return likely_leak(fmt::format("column {} holds an earlier split. List it in data.ignore", name));
    case Leak::kOrder:
      return likely_leak(fmt::format(
          "column {} is a row number or a time of recording, and is taken for a predictor. List it in data.ignore",
          name));
    case Leak::kPatient:
      return likely_leak(
          fmt::format("column {0} seems to name patients who have several rows each, so one patient can be "
                      "on both sides of the split. Set split.group = {0}",
                      name));
    default:
      return likely_leak(
          fmt::format("rows that agree in column {} agree in their label, as rows of one patient do. Name "
                      "the patients' column in split.group",
                      name));
  }
}

}  // namespace medley
