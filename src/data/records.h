#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/listing.h"
#include "data/reading.h"

namespace medley {

/// Where a sample came from.
struct Place {
  enum class Style : uint8_t { kFile, kLine, kIndex };

  std::shared_ptr<const std::string> file;
  int64_t number = 0;
  Style style = Style::kFile;

  /// "cat.png", "a.csv:12" or "a.npz[11]".
  std::string name() const;
};

/// What the files say of a sample, in their own words. Each is empty where they say nothing.
struct Tags {
  Place place;
  Side side = Side::kTrain;
  std::string label;
  std::string client;
  std::string group;
};

/// What a reader of tables, arrays or image folders has found.
struct Records {
  Dataset data;  ///< Without labels or classes.
  std::vector<Tags> tags;
  Preparation preparation;
  Names files;
  Names warnings;
};

/// Turns labels into class ids and clients into shares. Training rows must come before the others.
Corpus assemble(Records records);

/// Arrays of one type that agree in all sides but the first, as one.
Array stacked(std::vector<Array> parts);

/// Throws InputError, naming `where`, if samples of this shape and type are past a limit.
void check_size(const Shape& shape, DType dtype, const std::string& where);

}  // namespace medley
