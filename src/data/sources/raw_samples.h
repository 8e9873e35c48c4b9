#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/reading.h"
#include "data/sources/listing.h"

namespace medley {

/// What the files say of a sample, in their own words. Each is empty where they say nothing.
struct Tags {
  Place place;
  Side side = Side::kTrain;
  std::string label;
  std::string client;
  std::string group;
  Numbers targets;  ///< In place of the label, for any task but classification.
  Subgroups subgroups;
  bool eligible = true;
};

/// What a reader of tables, arrays or image folders has found.
struct RawSamples {
  Dataset data;  ///< Without labels or targets.
  std::vector<Tags> tags;
  Preparation preparation;
  Names files;
  Names warnings;

  void warn(std::string text) { warnings.push_back(std::move(text)); }
  void note(std::string text) { preparation.notes.push_back(std::move(text)); }
  void say(bool as_warning, std::string text) { as_warning ? warn(std::move(text)) : note(std::move(text)); }
};

/// Leaves out the rows without a label or a target, and sorts the others by side.
void arrange_rows(RawSamples& records);

/// Turns labels into class ids and clients into shares. Training rows come first, and test rows last.
Corpus assemble(RawSamples records);

/// Throws PastLimit if there are too many classes or clients. It needs no samples.
void check_counts(const RawSamples& records);

/// Arrays that agree in all sides but the first, as one. They have one type, or else float32 becomes float64.
Array stacked(std::vector<Array> parts);

/// Throws InputError, naming `where`, if samples of this shape and type are past a limit.
void check_size(const Shape& shape, DType dtype, const std::string& where);

}  // namespace medley
