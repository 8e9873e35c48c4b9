// Columns that would let a model score well without learning anything that holds for new patients.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/sources/listing.h"
#include "formats/tables/table.h"

namespace medley {

enum class Leak : uint8_t {
  kNone,
  kSide,     ///< It says train or test.
  kFold,     ///< It holds some other split.
  kOrder,    ///< It numbers the rows, or is the time at which they were recorded.
  kPatient,  ///< It names patients, who have several rows each.
  kPure,     ///< It is a measurement, but rows that agree in it agree in their label, as one patient's do.
};

/// Judges a column by its name, and by its cells in as many rows as keep the work small beside reading them.
class LeakFinder {
 public:
  LeakFinder(const std::vector<TableFile>& tables, const std::vector<Entry>& files, const Reading& reading);

  Leak leak_in(const std::string& column) const;
  /// Whether the data has sides, and no value of the column is on two of them.
  bool stays_on_one_side(const std::string& column) const;

 private:
  struct Cell {
    std::string_view text;
    std::string_view label;
    const TableFile* table;
  };

  std::vector<Cell> cells_of(const std::string& column, size_t most) const;

  const std::vector<TableFile>& tables_;
  const std::vector<Entry>& files_;  // one for each table
  const Reading& reading_;
  size_t rows_looked_at_;
};

/// The warning, with the remedy.
std::string describe_leak(Leak leak, const std::string& column);

}  // namespace medley
