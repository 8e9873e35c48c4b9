#include "data/tables/column_profile.h"

#include <cmath>

#include "data/tables/spellings.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

constexpr size_t kMostTracked = 1000;

}  // namespace

ColumnProfile::ColumnProfile(const std::vector<TableFile>& tables, const std::string& name, const Reading& reading) {
  const Spellings spellings(reading);
  std::unordered_set<std::string_view> spelt;
  for (const TableFile& table : tables) {
    const Column& column = table.at(name, "matching " + tables.front().where);
    for (size_t row = 0; row < table.rows(); ++row) {
      const std::string_view cell = column[row];
      if (spellings.is_missing_number(cell, table.decimal)) continue;
      ++filled_;
      if (values_.size() < kMostTracked && spelt.insert(cell).second)
        values_.insert(hash_of(spellings.category_key(cell, table.decimal)));
      const std::optional<double> number = number_in(cell, table.decimal);
      if (!number) {
        add_other(table, row, cell, reading.rules == 1);
        continue;
      }
      ++numbers_;
      fractions_ += *number != std::floor(*number) ? 1 : 0;
      if (first_code_.empty() && cell.size() > 1 && cell[0] == '0' && cell[1] >= '0' && cell[1] <= '9' &&
          *number == std::floor(*number)) {
        first_code_ = cell;
      }
    }
  }
}

void ColumnProfile::add_other(const TableFile& table, size_t row, std::string_view cell, bool first_rules) {
  const std::string small = folded(cell);
  const bool number_like = first_rules ? begins_with_number(cell) : medley::is_number_like(cell);
  number_like_ += number_like ? 1 : 0;
  if (first_rules || !number_like || !is_written_date(cell)) {
    for_each_word(small, [&](std::string_view word) {
      words_ += is_number(word) ? 0 : 1;
      return true;
    });
  }
  const auto starts_with_number = [](const Column& column) { return is_number(column[0]); };
  if (row == 0 && table.has_header && std::ranges::none_of(table.columns, starts_with_number)) {
    ++tops_;
    top_line_ = table.lines[row];
  }
  if (other_values_.size() < kMostTracked) other_values_.insert(small);
  if (first_other_.empty()) first_other_ = fmt::format("{}:{}: \"{:.40}\"", table.where, table.lines[row], cell);
}

bool ColumnProfile::is_text() const {
  return words_ >= 3 * filled_ && filled_ > 0 && 2 * values_.size() > std::min(filled_, kMostTracked);
}

bool ColumnProfile::is_mixed() const {
  return 2 * numbers_ >= filled_ || values_.size() > other_values_.size() + kFewValues;
}

bool ColumnProfile::is_identifier() const {
  return filled_ > kFewValues && values_.size() >= std::min(filled_, kMostTracked);
}

bool ColumnProfile::suits_labels() const {
  return values_.size() >= 2 && values_.size() <= 5 * kFewValues && fractions_ == 0 && !is_text() && !is_identifier();
}

}  // namespace medley
