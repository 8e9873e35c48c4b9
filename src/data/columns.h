#pragma once

#include <vector>

#include "data/records.h"
#include "data/table.h"

namespace medley {

/// Gives every column its part, where the reading has not: the label, a number, a category, text, or none. A column
/// that could mean two things is an InputError that names a cell and the keys that would settle it.
void settle_columns(const std::vector<TableFile>& tables, Records& records);

/// The cells that stand for a missing value.
class Gaps {
 public:
  explicit Gaps(const Names& further);

  bool among_numbers(std::string_view cell, char decimal) const;
  bool among_words(std::string_view cell, char decimal) const;

 private:
  Names keys_;
};

/// The first of `names` that people give to labels, or to clients. Empty if there is none.
std::string usual_label(const Names& names);
std::string usual_client(const Names& names);

}  // namespace medley
