// From the labels, clients and groups as the files spell them, to numbers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// The distinct values of one tag.
struct Distinct {
  Names names;                 ///< Sorted.
  std::vector<int64_t> first;  ///< The first row of each.
  std::vector<int64_t> ids;    ///< Of each row, or −1 where the tag is empty.
  std::vector<Names> merged;   ///< The spellings of each value that has several.
};

Distinct distinct(const RawSamples& records, std::string Tags::* tag);

/// Says that `spellings` of `what`, such as "the labels", are taken for one value.
void tell_of_merged(const Names& spellings, std::string_view what, RawSamples& records);

/// Empties the labels of tables and arrays that stand for a missing value, and returns how they were spelt.
Names clear_missing_labels(RawSamples& records);

[[noreturn]] void refuse_classes(const std::string& file);
[[noreturn]] void refuse_clients(const std::string& file);

/// Throws InputError if the labels are too many, or are measurements.
void check_labels(const Distinct& labels, const RawSamples& records);

/// The class of each row, or −1. Adds to the reading's classes those that it has room for.
std::vector<int64_t> classes_of(RawSamples& records);

/// A slip in one label would otherwise become a class without a word said.
void warn_of_lone_labels(RawSamples& records);

}  // namespace medley
