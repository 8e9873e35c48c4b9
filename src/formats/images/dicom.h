// DICOM images, through DCMTK. Errors are InputError, for the caller to name the file in.
#pragma once

#include <string>
#include <vector>

#include "formats/images/decode.h"

namespace medley {

bool is_dicom(std::string_view file);

/// Of the header, nothing but this is ever read beside what decoding needs.
struct DicomHeader {
  ImageHeader image;  ///< It counts as having 16 bits unless its values are plain bytes.
  int64_t frames = 1;
  std::string patient;  ///< The PatientID, which may be empty.
};

DicomHeader dicom_header(std::string_view file);

/// One frame as [height, width, samples], after the modality's rescaling or table, and with no window. Colour is RGB,
/// but a palette's image gives its indices. MONOCHROME1 is not inverted.
std::vector<double> dicom_values(std::string_view file, int64_t frame);

/// The middle frame, as a viewer shows it.
Decoded decode_dicom(std::string_view file, const Decoding& decoding);

}  // namespace medley
