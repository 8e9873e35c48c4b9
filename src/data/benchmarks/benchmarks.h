// The formats of published benchmarks, whose labels are class ids already: IDX, CIFAR and PFLlib.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

inline constexpr int64_t kMaxListBytes = int64_t{1} << 20U;

/// Reads a file, an archive or a folder, pooling official training and test files. Nothing if it holds none of these.
std::optional<Corpus> read_benchmark(const std::filesystem::path& path, bool need_labels);

/// The names in a text file that has one on each line.
Names listed_names(std::string_view bytes);

}  // namespace medley
