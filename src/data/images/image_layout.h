// What the folders above an image say of it.
#pragma once

#include <filesystem>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// Adds the tags of the images that are used, and leaves only those in `files`. The folders stand for what
/// `data.folders` says, or else for a class, or a client and a class. Folders called train, val and test may stand
/// anywhere among them. Tiny-ImageNet's layout is known.
void tag_images(const std::filesystem::path& root, std::vector<Entry>& files, RawSamples& records);

}  // namespace medley
