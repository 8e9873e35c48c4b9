#pragma once

#include <set>
#include <string>
#include <vector>

namespace medley {

/// Rows of text under headings. text() aligns them for a terminal, and table_formats.h writes them for other readers.
class Table {
 public:
  /// A heading that begins with '>' marks a column of numbers, which is aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  /// Sets a cell of the last row in bold, where a format has that.
  void embolden_last(size_t column) { bold_.emplace(rows_.size() - 1, column); }
  std::string text() const;

  /// The headings, and then each row.
  const std::vector<std::vector<std::string>>& rows() const { return rows_; }
  bool numeric(size_t column) const { return numeric_[column]; }
  bool bold(size_t row, size_t column) const { return bold_.contains({row, column}); }

 private:
  std::vector<bool> numeric_;
  std::set<std::pair<size_t, size_t>> bold_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace medley
