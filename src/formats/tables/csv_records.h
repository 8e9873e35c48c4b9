// Delimited text, a record at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace medley {

inline constexpr size_t kMaxRowBytes = size_t{16} << 20U;

/// A line, or several if a quoted cell has line breaks.
struct CsvRecord {
  std::vector<std::string_view> cells;  ///< Trimmed, with their quotes.
  size_t start = 0;
  int64_t line = 0;
  const char* fault = nullptr;
  bool spaced = false;  ///< A space follows its first delimiter, as in a sentence.

  /// Without its outer quotes. Empty past the last.
  std::string_view operator[](size_t i) const;
  size_t count(const std::function<bool(std::string_view)>& holds) const;
  size_t filled() const;
  /// The number of cells up to the last that holds something.
  size_t reach() const;
  bool is_comment() const;
};

class CsvScanner {
 public:
  /// Any number of `row_end` at the end of a line are passed over.
  CsvScanner(std::string_view text, char delimiter, char row_end, size_t start, int64_t line)
      : text_(text), delimiter_(delimiter), row_end_(row_end), at_(start), line_(line) {}

  /// Reads the next record that is not blank. False at the end.
  bool next(CsvRecord& record);

 private:
  /// True if another cell follows.
  bool read_cell(CsvRecord& record);
  void pass_quotes(CsvRecord& record);

  std::string_view text_;
  char delimiter_;
  char row_end_;
  size_t at_;
  int64_t line_;
};

}  // namespace medley
