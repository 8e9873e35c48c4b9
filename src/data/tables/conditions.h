// Conditions on a table's rows, as `data.where` and `evaluate.subgroups` have them.
#pragma once

#include "data/sources/raw_samples.h"
#include "formats/tables/table.h"

namespace medley {

/// Comparisons joined by "and", such as "age >= 18 and ward = A, B" or "chol is missing". A missing value meets no
/// comparison but the last kind.
class Condition {
 public:
  /// Throws InputError, naming `key`, if the text is no condition.
  Condition(std::string text, std::string key);

  /// Whether a text compares anything, or else only names a column.
  static bool compares(std::string_view text);

  Names columns() const;
  /// For each row. Throws InputError if a column is absent, or a cell cannot be compared with a number.
  std::vector<bool> met_in(const TableFile& table, const Reading& reading) const;
  /// The values after = and != that no cell has, and that may be misspelt.
  Names values_absent_from(const std::vector<TableFile>& tables, const Reading& reading) const;

 private:
  struct Comparison {
    std::string column;
    std::string sign;
    Names values;
    double bound = 0;
  };

  Comparison parse(std::string_view part) const;
  [[noreturn]] void refuse(std::string_view why) const;
  bool is_within_bound(const Comparison& comparison, const TableFile& table, size_t row, const Reading& reading) const;

  std::string text_;
  std::string key_;
  std::vector<Comparison> comparisons_;
};

}  // namespace medley
