// JPEG 2000, as DICOM files hold it, through OpenJPEG.
#pragma once

#include <vector>

#include "formats/images/decode.h"

namespace medley {

/// The values as [height, width, channels]. Throws InputError if the stream is damaged, or not of the `expected` shape.
std::vector<int32_t> decode_jpeg2000(std::string_view bytes, const ImageHeader& expected);

}  // namespace medley
