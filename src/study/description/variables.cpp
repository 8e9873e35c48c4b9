#include "study/description/variables.h"

#include <cmath>
#include <numeric>
#include <unordered_map>

#include "data/dictionary/dictionary.h"
#include "data/fitting/moments.h"
#include "data/tables/spellings.h"
#include "formats/tables/cells.h"

namespace medley::description {
namespace {

using Source = Variable::Source;

Variable column_variable(const std::string& name, Source source, int64_t column, const Reading& reading) {
  const Dictionary::Entry unknown{.type = source == Source::kCategory ? ColumnType::kCategory : ColumnType::kNumber};
  const Dictionary::Entry* found = reading.dictionary ? reading.dictionary->find(name) : nullptr;
  const Dictionary::Entry& entry = found != nullptr ? *found : unknown;
  const bool binary = entry.type == ColumnType::kBinary;
  return {.name = name,
          .unit = entry.unit,
          .source = source,
          .column = column,
          .amount = source != Source::kCategory && !binary,
          .date = entry.type == ColumnType::kDate,
          .levels = binary ? Names{"0", "1"} : (source == Source::kCategory ? entry.categories : Names()),
          .range = entry.range};
}

int64_t uncommon_among(const Numbers& values) {
  std::unordered_map<double, int64_t> counts;
  int64_t present = 0;
  int64_t most = 0;
  for (const double value : values) {
    if (std::isnan(value)) continue;
    ++present;
    most = std::max(most, ++counts[value]);
  }
  return present - most;
}

}  // namespace

Numbers Variable::values_in(const Dataset& data, const Rows& rows) const {
  const Array& table = source == Source::kTarget ? data.targets : data.samples;
  Numbers values;
  for (const int64_t row : rows) {
    values.push_back(source == Source::kLabel ? static_cast<double>(data.labels[row])
                                              : table.values<double>()[row * table.shape()[1] + column]);
  }
  return values;
}

std::vector<int64_t> Variable::cells_of(const Numbers& values, const Reading& reading) const {
  const Spellings spellings(reading);
  const bool hashed = source == Source::kCategory;
  const int64_t other = std::ssize(levels);
  std::unordered_map<double, int64_t> places;
  if (hashed) places[static_cast<double>(hash_of(""))] = other + 1;
  for (int64_t i = 0; i < other; ++i)
    places[hashed ? static_cast<double>(hash_of(spellings.category_key(levels[i]))) : static_cast<double>(i)] = i;
  std::vector<int64_t> all;
  for (const double value : values) {
    const auto found = places.find(value);
    all.push_back(found != places.end() ? found->second : other + (std::isnan(value) ? 1 : 0));
  }
  return all;
}

Contents Contents::of(const Reading& reading) {
  Contents contents;
  for (const std::string& condition : reading.where) contents.filters.push_back(fmt::format("not \"{}\"", condition));
  contents.filters.emplace_back("no outcome");
  std::vector<Variable>& all = contents.variables;
  if (reading.window == 0) {
    for (const std::string& name : reading.numeric.value_or(Names()))
      all.push_back(column_variable(name, Source::kNumber, std::ssize(all), reading));
    for (const std::string& name : reading.categorical.value_or(Names()))
      all.push_back(column_variable(name, Source::kCategory, std::ssize(all), reading));
  }
  if (reading.classifies()) {
    all.push_back(
        {.name = reading.label.empty() ? "class" : reading.label, .source = Source::kLabel, .levels = reading.classes});
    return contents;
  }
  Names targets = reading.output_names();
  if (reading.task == TaskKind::kSurvival) targets.insert(targets.begin(), reading.time);
  for (int64_t i = 0; i < std::ssize(targets); ++i) {
    Variable& target = all.emplace_back(column_variable(targets[i], Source::kTarget, i, reading));
    target.amount = i == 0 && reading.task != TaskKind::kMultilabel;
    target.levels = target.amount ? Names() : Names{"0", "1"};
  }
  return contents;
}

int64_t Contents::amounts() const { return std::ranges::count(variables, true, &Variable::amount); }

Schema Contents::schema() const {
  int64_t cells = 0;
  for (const Variable& variable : variables) cells += static_cast<int64_t>(variable.cells());
  Schema schema = moment_fields(amounts(), Reading());
  for (const auto& [name, size] :
       {std::pair(kRowCounts, 1 + std::ssize(filters)), {kCellCounts, cells}, {kUncommon, amounts()}})
    schema.push_back({name, Content::kCounts, DType::kInt64, {size}});
  return schema;
}

Arrays Contents::sums(const Corpus& corpus, const Rows& rows, const Rows& removed) const {
  Arrays sums = zeros_for(schema());
  sums[kRowCounts].values<int64_t>()[0] = std::ssize(rows);
  std::ranges::copy(removed, sums[kRowCounts].values<int64_t>().begin() + 1);
  const int64_t width = amounts();
  const Array numbers(DType::kFloat64, {std::ssize(rows), width});
  std::span<int64_t> cells = sums[kCellCounts].values<int64_t>();
  int64_t amount = 0;
  for (const Variable& variable : variables) {
    const Numbers values = variable.values_in(*corpus.data, rows);
    for (const int64_t cell : variable.cells_of(values, corpus.preparation->reading)) ++cells[cell];
    cells = cells.subspan(variable.cells());
    if (!variable.amount) continue;
    for (size_t row = 0; row < values.size(); ++row) numbers.values<double>()[row * width + amount] = values[row];
    sums[kUncommon].values<int64_t>()[amount++] = uncommon_among(values);
  }
  Rows all(rows.size());
  std::iota(all.begin(), all.end(), 0);
  if (width > 0) add_moments({.samples = numbers}, all, width, sums);
  return sums;
}

Rows removed_from(const Preparation& preparation, const std::optional<std::string>& client) {
  Rows removed(preparation.reading.where.size() + 1);
  for (size_t i = 0; i < preparation.removals.size(); ++i) {
    for (const auto& [key, rows] : preparation.removals[i].by_client)
      removed.at(i) += client.value_or(key) == key ? rows : 0;
  }
  return removed;
}

}  // namespace medley::description
