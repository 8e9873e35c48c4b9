#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "medley/array.h"

namespace medley {

/// A message with every field at its largest.
Arrays zeros_for(const Schema& schema);

/// The part of a schema that a client of this architecture sees.
Schema schema_for(Schema schema, std::string_view architecture);

/// Throws RunError unless `message` has exactly the schema's fields, types and shapes. `sender` begins the error, as
/// in "fedproto/train: client 7".
void check_message(const Arrays& message, const Schema& schema, std::string_view sender);

/// The number of values in a message.
int64_t count_scalars(const Arrays& message);

}  // namespace medley
