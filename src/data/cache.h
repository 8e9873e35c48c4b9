// What is unpacked or decoded once and kept on disk. All of it can be made again, so it may be deleted between runs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "medley/array.h"

namespace medley {

inline constexpr int64_t kMaxUnpackedBytes = int64_t{64} << 30U;
inline constexpr int64_t kMaxUnpackedFiles = 5'000'000;

/// $MEDLEY_CACHE, else $XDG_CACHE_HOME/medley, else ~/.cache/medley.
std::filesystem::path cache_home();

/// A hash of files' identities, sizes and times of change, which differs once any of them has been touched.
std::string stamp_of(const std::vector<std::filesystem::path>& files);

/// The folder that holds an archive's files. A member whose name leads out of it is an InputError.
std::filesystem::path unpacked(const std::filesystem::path& archive);

/// Writes the samples from `first` on, as many as fill `out`.
using SampleMaker = std::function<void(int64_t first, std::span<uint8_t> out)>;

/// uint8 samples as a read-only map of a file. There is one file for each `source` and sample shape. It is made anew,
/// a few samples at a time, unless it is whole and was made under the same `stamp`.
Array cached_samples(const std::filesystem::path& source, const std::string& stamp, const Shape& shape,
                     const SampleMaker& make);

}  // namespace medley
