#pragma once

#include <filesystem>

#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

/// Reads the data in a file, an archive or a folder, whose format is detected from the names. Official training and
/// test files are pooled. Whatever is wrong with them is an InputError that names the file. The corpus has a
/// Preparation, which says whether its samples are still raw.
Corpus load_data(const std::filesystem::path& path, const Reading& reading);

/// The same for arrays in memory, of which there must be some.
Corpus load_data(const Arrays& arrays, const Reading& reading);

/// That of a path, with every choice left to the readers.
Corpus load_data(const std::filesystem::path& path, bool need_labels = true);

}  // namespace medley
