#pragma once

#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "data/reading.h"
#include "formats/tables/table.h"

namespace medley {

/// What the cells of one column are like, over all files. Distinct values are counted up to a thousand.
class ColumnProfile {
 public:
  static constexpr size_t kFewValues = 20;

  ColumnProfile(const std::vector<TableFile>& tables, const std::string& name, const Reading& reading);

  bool is_numeric() const { return numbers_ == filled_; }
  bool is_text() const;
  /// Whether it has both numbers and other cells, in earnest.
  bool is_mixed() const;
  /// Whether most cells are dates, amounts or the like.
  bool is_number_like() const { return 2 * number_like_ > filled_; }
  bool is_identifier() const;
  bool has_few_values() const { return values_.size() <= kFewValues; }
  bool suits_labels() const;
  /// Where the first cell that is no number is, and what it says.
  const std::string& first_other() const { return first_other_; }
  /// The line of that cell, if it is in a row of words right below a header, and all others are numbers. Otherwise 0.
  int64_t second_header_line() const { return numbers_ + tops_ == filled_ ? top_line_ : 0; }
  /// The first number with a leading zero, such as 073, or nothing.
  const std::string& first_code() const { return first_code_; }

 private:
  void add_other(const TableFile& table, size_t row, std::string_view cell, bool first_rules);

  size_t filled_ = 0;
  size_t numbers_ = 0;
  size_t fractions_ = 0;
  size_t number_like_ = 0;
  size_t words_ = 0;
  size_t tops_ = 0;
  int64_t top_line_ = 0;
  std::unordered_set<uint64_t> values_;
  std::set<std::string> other_values_;
  std::string first_other_;
  std::string first_code_;
};

}  // namespace medley
