#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "data/reading.h"

namespace medley {

inline constexpr int64_t kMaxColumns = 10'000;
inline constexpr int64_t kMaxTableBytes = int64_t{2} << 30U;

/// The cells of a column, as text without quotes or surrounding spaces.
class Column {
 public:
  std::string name;

  void add(std::string_view cell) {
    text_ += cell;
    ends_.push_back(static_cast<uint32_t>(text_.size()));
  }
  std::string_view operator[](size_t row) const {
    const size_t begin = row == 0 ? 0 : ends_[row - 1];
    return std::string_view(text_).substr(begin, ends_[row] - begin);
  }
  size_t size() const { return ends_.size(); }
  int64_t bytes() const { return std::ssize(text_); }

 private:
  std::string text_;
  std::vector<uint32_t> ends_;
};

/// One CSV, TSV or Parquet file.
struct TableFile {
  std::string where;
  std::vector<Column> columns;
  std::vector<int64_t> lines;  ///< The line that each row starts on, or in Parquet its number, from 1.
  bool has_header = true;
  char decimal = '.';
  bool decimal_is_sure = true;  ///< If not, 1,234 and 1.234 could each mean two things.
  Names warnings;

  size_t rows() const { return lines.size(); }
  /// The column of this name in any letter case, or nullptr.
  const Column* find(std::string_view name) const;
  /// The same. Throws an InputError that names `key`, which asked for it, if there is none.
  const Column& at(std::string_view name, std::string_view key) const;
};

/// Whether a name in lower case is that of a table.
bool is_table_name(const std::string& name);

/// Reads a table, compressed or not. Whatever is wrong with it is an InputError that names the file and the line.
TableFile read_table(const std::filesystem::path& file, const Reading& reading);

}  // namespace medley
