#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/records.h"

namespace medley {

/// Whether a name in lower case is that of a PNG or JPEG file.
bool is_image_name(const std::string& name);

/// Decodes the images under `root`. A file's folder is its class, and a folder above that its client. Folders called
/// train, val and test may stand anywhere among them. Tiny-ImageNet's layout is known.
Records read_images(const std::filesystem::path& root, std::vector<Entry> files, const Reading& reading);

/// Images in memory with another size or other channels, where the reading asks for them.
Dataset with_image_shape(Dataset data, const Reading& reading);

}  // namespace medley
