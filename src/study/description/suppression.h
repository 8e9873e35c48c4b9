// What may be shown of a site's counts. docs/describing.md gives the rule and its reasons.
#pragma once

#include <optional>
#include <span>

#include "study/description/variables.h"

namespace medley::description {

/// A number of rows, as closely as it may be told.
struct Count {
  int64_t low = 0;
  int64_t high = 0;

  bool is_exact() const { return low == high; }
  double middle() const { return static_cast<double>(low + high) / 2; }
  Count operator+(const Count& other) const { return {low + other.low, high + other.high}; }
  bool operator==(const Count&) const = default;
};

/// For cells whose total is known. Each that holds 1 to `least` − 1 rows is given as just that range, and one other as
/// the range that this leaves it, so that any counts in the small ones would have given the same result.
std::vector<Count> suppressed(std::span<const int64_t> cells, int64_t least);

struct Moments {
  double mean = 0;
  double deviation = 0;     ///< That of a sample, over n − 1.
  int rounded_to = kExact;  ///< Decimals, which may be negative.

  static constexpr int kExact = 60;
  /// Those that are worth showing: enough for two digits of the deviation, and at least one unless it was rounded more.
  int decimals() const;
};

/// One column of a cohort table.
struct Summary {
  struct OfVariable {
    std::vector<Count> cells;
    std::optional<Moments> moments;
    /// Overall: how the moments fall short of those of all rows.
    enum class Shortfall : uint8_t { kNone, kRounded, kSitesLeftOut } shortfall = Shortfall::kNone;
  };

  std::string name;
  Count rows;
  std::vector<Count> removed;
  std::vector<OfVariable> variables;

  /// From exact sums.
  static Summary of(const Contents& contents, const Arrays& sums, int64_t least);
  /// From what the sites show and nothing else, so that it tells nothing more of any.
  static Summary over(const std::vector<Summary>& sites);

  static Schema schema(const Contents& contents);
  Arrays fields() const;
  /// The fields must fit the schema. Throws InputError if they cannot be true.
  static Summary from(const Contents& contents, const Arrays& fields);
};

}  // namespace medley::description
