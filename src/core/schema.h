#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.h"

namespace medley {

/// What a field tells its receiver, in the terms that a site would use to allow or forbid it.
enum class Content : uint8_t {
  kWeights,
  kPrototypes,
  kRepresentations,
  kPredictions,
  kImages,
  kLabels,
  kCounts,
  kMetrics,
  kStatistics  ///< Sums over rows that are meant to be exact, such as a Gram matrix or a gradient.
};

std::string_view name_of(Content content);

/// One side of a field: a fixed size, or with up_to() a bound.
struct Extent {
  Extent(int64_t fixed) : size(fixed) {}  // NOLINT(google-explicit-constructor): shapes read as {classes, features}

  int64_t size;
  bool bounded = false;
};

/// A side of any size from 0 to `most`. All such sides of one message must be equal: they count its rows.
Extent up_to(int64_t most);

struct Field {
  std::string name;
  Content content;
  DType dtype;
  std::vector<Extent> shape;
  std::string architecture;  ///< If not empty, only clients of this architecture send or get the field.

  /// "float32[≤10, 512]".
  std::string describe() const;
  int64_t most_scalars() const;
};

/// Everything that a message holds.
using Schema = std::vector<Field>;

/// The part of a schema that a client of this architecture sees.
Schema schema_for(Schema schema, std::string_view architecture);

/// Throws RunError unless `message` has exactly the schema's fields, types and shapes. `sender` begins the error, as
/// in "fedproto/train: client 7".
void check_message(const Arrays& message, const Schema& schema, std::string_view sender);

/// The number of values in a message.
int64_t count_scalars(const Arrays& message);

}  // namespace medley
