#pragma once

#include <optional>

#include "core/versioned.h"
#include "data/reading.h"

namespace medley::sites {

/// What each site works out from its own files, and all must have alike.
struct Layout {
  Names columns;  ///< Of a table: those that the networks see, in order, each with its kind.
  std::optional<PixelRange> pixel_range;

  static Layout of(const Reading& reading);
  /// Gives a reading these columns and this range.
  void apply_to(Reading& reading) const;

  /// From the facts of a message. Throws InputError or Json::exception if they are malformed.
  static Layout from(const Json& facts);
  Json json() const;

  /// For each of the `others`' columns, its place here. Throws DataDisagrees unless both have the same ones.
  std::vector<size_t> places_of(const Layout& others) const;
  /// Whether samples read under this are those that the `others` would read.
  bool conforms_to(const Layout& others) const;
};

}  // namespace medley::sites
