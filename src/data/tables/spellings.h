// Which cells stand for the same label or category, and which for a missing value.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/reading.h"

namespace medley {

/// Each key is what all spellings of one value share. `decimal` is the file's decimal mark.
class Spellings {
 public:
  explicit Spellings(const Reading& reading);

  /// A name or a text in one letter case.
  std::string fold(std::string_view text) const;
  /// "Ill" and "ill." give "ill", and "1.0" gives "1". Codes keep their digits: "073" and "5.10" stay as they are.
  std::string category_key(std::string_view cell, char decimal = '.') const;
  /// For a label, a client or a group. The same, and "+1", "1.00" and "1.0e+00" give "1" too.
  std::string label_key(std::string_view cell) const;

  bool is_missing_number(std::string_view cell, char decimal) const;
  bool is_missing_category(std::string_view cell, char decimal) const;
  /// Whether a cell says NA or the like, where a word is expected.
  bool is_blank_word(std::string_view cell) const;
  /// Whether `data.missing` lists a label.
  bool is_declared_missing(std::string_view label) const;

  /// A number in its shortest form, unless it is too long for a double to tell from its neighbours.
  static std::optional<std::string> shortest_number(std::string_view cell, char decimal = '.');

 private:
  bool first_rules_;
  bool verbatim_;
  Names missing_;          // as keys of categories
  Names missing_numbers_;  // in their shortest form
};

}  // namespace medley
