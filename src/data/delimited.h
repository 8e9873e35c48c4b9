// The outline of a CSV or TSV file as people save it: its encoding, delimiter, title and header, and which lines are
// rows. Arrow then reads the cells of those rows.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "data/reading.h"

namespace medley {

struct Dialect {
  char delimiter = ',';  ///< A space stands for any run of spaces.
  Names names;           ///< One for each column, from the header or else from the config or by number.
  bool has_header = false;
  int64_t title_lines = 0;
  size_t start = 0;  ///< Where the header, or else the first row, begins.
  int64_t start_line = 1;
};

/// Throws InputError, naming `where`, if these first bytes are those of a spreadsheet or another binary file.
void require_text(std::string_view bytes, const std::string& where);

/// The bytes of a table as UTF-8 with LF line ends, from UTF-8, UTF-16 or Windows-1252.
std::string table_text(std::string_view bytes);

/// Works out the dialect from the first lines. What they leave open is an InputError that names the key to set.
Dialect sniff(std::string_view text, const Reading& reading, const std::string& where);

/// Hands on the rows as blocks of strict CSV, without blank lines, comments or repeats of the header, and returns the
/// line of each. A row of another width, or with a stray quote, is an InputError that names its line.
std::vector<int64_t> for_each_block(std::string_view text, const Dialect& dialect, const std::string& where,
                                    const std::function<void(std::string_view)>& take);

}  // namespace medley
