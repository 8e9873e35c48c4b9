// The outline of a CSV or TSV file as people save it: its delimiter, title and header, and which lines are
// rows. Arrow then reads the cells of those rows.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/tables/table.h"

namespace medley {

struct Dialect {
  char delimiter = ',';  ///< A space stands for any run of spaces.
  char row_end = 0;      ///< Another delimiter that closes each row, if there is one.
  Names names;           ///< One for each column, from the header or else from the config or by number.
  bool has_header = false;
  int64_t title_lines = 0;
  int64_t units_line = 0;  ///< That of a row of units below the header, or 0.
  size_t start = 0;        ///< Where the header, or else the first row, begins.
  int64_t start_line = 1;
};

struct Lines {
  std::vector<int64_t> rows;
  std::vector<int64_t> skipped;  ///< Comments, and repeats of the header.
};

/// Works out the dialect from the first lines. What they leave open is an InputError that names the key to set.
Dialect sniff(std::string_view text, const TableOptions& options, const std::string& where);

/// Hands on the rows as blocks of strict CSV, and returns the line of each. A row of another width, or with a stray
/// quote, is an InputError that names its line.
Lines for_each_block(std::string_view text, const Dialect& dialect, const std::string& where,
                     const std::function<void(std::string_view)>& take);

}  // namespace medley
