// What a cohort table is about, and the exact sums from which it is made.
#pragma once

#include "data/dataset.h"
#include "data/dictionary/dictionary.h"
#include "data/reading.h"

namespace medley::description {

struct Variable {
  enum class Source : uint8_t { kNumber, kCategory, kLabel, kTarget };

  std::string name;
  std::string unit;
  Source source = Source::kNumber;
  int64_t column = 0;   ///< Among the raw samples' values, or the targets.
  bool amount = false;  ///< It has a mean, where another has levels.
  bool date = false;
  Names levels;
  std::optional<ValueRange> range;  ///< The dictionary's.

  /// Its rows are counted in these: each level, any other value, and last the missing ones.
  size_t cells() const { return levels.size() + 2; }
  /// For each of some raw rows: a label's class, a category's hash, or a number, which is NaN if it is missing.
  Numbers values_in(const Dataset& data, const Rows& rows) const;
  /// The cell of each of those.
  std::vector<int64_t> cells_of(const Numbers& values, const Reading& reading) const;
};

/// It follows from the settings alone, so it is the same at every site.
struct Contents {
  Names filters;  ///< In words.
  std::vector<Variable> variables;

  /// The reading must have its columns and classes settled.
  static Contents of(const Reading& reading);

  int64_t amounts() const;
  /// Of the sums below, which can be added up over sites.
  Schema schema() const;
  /// Those of some of a corpus' raw rows, after the filters have `removed` so many each.
  Arrays sums(const Corpus& corpus, const Rows& rows, const Rows& removed) const;
};

/// The rows, and then those that each filter removed.
inline constexpr const char* kRowCounts = "rows";
/// Those of each variable in turn.
inline constexpr const char* kCellCounts = "cells";
/// For each amount, the rows that do not have its commonest value.
inline constexpr const char* kUncommon = "uncommon";

/// For each filter, the rows that it removed of the client with this key, or with none of all clients.
Rows removed_from(const Preparation& preparation, const std::optional<std::string>& client);

}  // namespace medley::description
