#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/sources/raw_samples.h"

namespace medley {

/// Whether a name in lower case is that of a PNG or JPEG file.
bool is_image_name(const std::string& name);
bool is_dicom_name(const std::string& name);

/// Makes the samples of records whose tags are there, one for each of the files. DICOM images that have no groups are
/// grouped by their patients.
void decode_images(const std::filesystem::path& root, const std::vector<std::filesystem::path>& files,
                   RawSamples& records);

/// Decodes the images under `root`. data/images/image_layout.h says what their folders stand for.
RawSamples read_images(const std::filesystem::path& root, std::vector<Entry> files, const Reading& reading);

/// Images in memory with another size or other channels, where the reading asks for them.
Dataset with_image_shape(Dataset data, const Reading& reading);

}  // namespace medley
