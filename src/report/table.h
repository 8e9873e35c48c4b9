#pragma once

#include <string>
#include <vector>

namespace medley {

/// Rows of text in aligned columns, for a terminal.
class Table {
 public:
  /// A heading that begins with '>' marks a column of numbers, which is aligned to the right.
  explicit Table(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::vector<bool> numeric_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace medley
