#pragma once

#include <string_view>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// The buckets that words are hashed into.
inline constexpr int64_t kWordBuckets = int64_t{1} << 18U;

/// Reads tables as raw samples: a row each, its text, or windows of rows.
RawSamples read_tables(std::vector<Entry> files, const Reading& reading);

/// Fills a raw sample of text with as many of the words of a folded text as it has room for.
void write_words(std::string_view text, std::span<float> sample);

}  // namespace medley
