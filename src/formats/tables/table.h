#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "formats/limits.h"
#include "medley/config.h"

namespace medley {

inline constexpr int64_t kMaxColumns = 10'000;
inline constexpr int64_t kMaxTableBytes = int64_t{2} << 30U;

/// What a reader has been told of a table. It works out the rest.
struct TableOptions {
  bool first_rules = false;  ///< As under `data.rules = 1`.
  /// Whether `header` and `skip_lines` were said of this very file. If not, they are only how an earlier one was.
  bool binding = true;
  std::optional<bool> header;
  Names columns;  ///< Their names, if there is no header.
  std::optional<Numbers> skip_lines;
  std::string decimal;
  std::string sheet;  ///< Of a workbook.
  std::string label;  ///< A column that a new file may lack.
  Names expected;     ///< Names by which a header is known. The last is in every file.
  /// Whether some names look like those of a header, though none is expected.
  std::function<bool(const Names&)> is_familiar = [](const Names& /*names*/) { return false; };
};

/// The cells of a column, as text without quotes or surrounding spaces.
class Column {
 public:
  std::string name;
  std::string repeats;  ///< The name in the file, if an earlier column has it too.
  /// If the cells are the labels that a file of Stata or SPSS gives its numbers: those numbers.
  std::shared_ptr<const Column> codes;

  void add(std::string_view cell) {
    text_ += cell;
    ends_.push_back(static_cast<uint32_t>(text_.size()));
  }
  std::string_view operator[](size_t row) const {
    const size_t begin = row == 0 ? 0 : ends_[row - 1];
    return std::string_view(text_).substr(begin, ends_[row] - begin);
  }
  /// The cells, for where a number is expected.
  const Column& numbers() const { return codes ? *codes : *this; }
  size_t size() const { return ends_.size(); }
  int64_t bytes() const { return std::ssize(text_); }

 private:
  std::string text_;
  std::vector<uint32_t> ends_;
};

/// One file of rows and columns.
struct TableFile {
  std::string where;
  std::vector<Column> columns;
  std::vector<int64_t> lines;  ///< The line that each row starts on, or in a binary file its number, from 1.
  bool has_header = true;
  char decimal = '.';
  bool decimal_is_sure = true;  ///< If not, 1,234 and 1.234 could each mean two things.
  Names warnings;
  Names notes;
  std::unordered_map<std::string, size_t> places;  ///< Of the columns, by their folded names.

  size_t rows() const { return lines.size(); }
  /// To be called whenever names have changed.
  void index_names();
  /// The column of this name in any letter case, or nullptr.
  const Column* find(std::string_view name) const;
  /// The same. Throws an InputError that names `key`, which asked for it, if there is none.
  const Column& at(std::string_view name, std::string_view key) const;
};

enum class Portion : uint8_t {
  kWhole,
  kStartOfLarge,  ///< The first rows of a file that takes long to read, and none of any other.
};

/// Whether a name in lower case is that of a text table or a Parquet file.
bool is_table_name(const std::string& name);
/// Or that of a file of Excel, Stata, SPSS or SAS.
bool is_application_file_name(const std::string& name);

/// Reads a table, compressed or not. Whatever is wrong with it is an InputError that names the file and the line.
TableFile read_table(const std::filesystem::path& file, const TableOptions& options, Portion portion = Portion::kWhole);

}  // namespace medley
