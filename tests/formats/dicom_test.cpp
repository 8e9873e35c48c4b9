#include "formats/images/dicom.h"

#include <numeric>

#include "core/versioned.h"
#include "support/files.h"

namespace medley {
namespace {

TEST(Dicom, EveryEncodingGivesPydicomsValues) {
  SHARED_DATA_OR_SKIP(folder, "dicom");
  const Json all = Json::parse(test::read(folder / "expected.json"));
  ASSERT_EQ(all.size(), 23);
  for (const auto& [name, expected] : all.items()) {
    SCOPED_TRACE(name);
    const std::string file = test::read(folder / name);
    const DicomHeader header = dicom_header(file);
    std::vector<double> values;
    for (int64_t frame = 0; frame < header.frames; ++frame)
      std::ranges::copy(dicom_values(file, frame), std::back_inserter(values));
    ASSERT_EQ(std::ssize(values), count_of(expected["shape"].get<Shape>()));
    const bool lossy = expected["lossy_codec"];
    const double unit = expected["rescale_slope"].is_null() ? 1 : expected["rescale_slope"].get<double>();
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    EXPECT_NEAR(mean, expected["mean"].get<double>(), lossy ? 0.1 : 1e-6);
    EXPECT_NEAR(std::ranges::min(values), expected["min"].get<double>(), lossy ? unit : 1e-6);
    EXPECT_NEAR(std::ranges::max(values), expected["max"].get<double>(), lossy ? 3 * unit : 1e-6);
    const Image shown = decode_image(file).image;
    EXPECT_EQ(shown.size(), header.image.channels * header.image.height * header.image.width);
  }
}

TEST(Dicom, OneImageIsTheSameInSixEncodings) {
  SHARED_DATA_OR_SKIP(folder, "dicom");
  const std::vector<double> plain = dicom_values(test::read(folder / "MR_small.dcm"), 0);
  for (const char* ending : {"implicit", "bigendian", "RLE", "jp2klossless", "jpeg_ls_lossless"})
    EXPECT_EQ(dicom_values(test::read(folder / fmt::format("MR_small_{}.dcm", ending)), 0), plain) << ending;
}

TEST(Dicom, ColoursKeepTheirPlacesInEveryEncoding) {
  SHARED_DATA_OR_SKIP(folder, "dicom");
  // These have the same bars of colour, of which the first is red. A mean would not show planes that are mixed up.
  for (const char* name : {"SC_rgb_jpeg_dcmtk.dcm", "SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle_2frame.dcm"}) {
    const std::vector<double> values = dicom_values(test::read(folder / name), 0);
    for (const size_t pixel : {0, 1, 250}) {
      EXPECT_THAT(std::span(values).subspan(3 * pixel, 3),
                  testing::ElementsAre(testing::Gt(250), testing::Lt(5), testing::Lt(5)))
          << name;
    }
  }
}

TEST(Dicom, AnInvertedImageIsShownAsAViewerShowsIt) {
  SHARED_DATA_OR_SKIP(folder, "dicom");
  const std::string file = test::read(folder / "CR1_6154.dcm");
  const std::vector<double> values = dicom_values(file, 0);
  const Image shown = decode_image(file, {.range = {1536, 2559}}).image;
  EXPECT_EQ(shown.values[std::ranges::max_element(values) - values.begin()], std::ranges::min(shown.values));
  EXPECT_LT(std::ranges::min(shown.values), std::ranges::max(shown.values));
}

TEST(Dicom, WhatCannotBeDecodedIsRefusedWithItsEncoding) {
  SHARED_DATA_OR_SKIP(folder, "dicom");
  std::string file = test::read(folder / "MR_small_jp2klossless.dcm");
  EXPECT_THROW(decode_image(file.substr(0, file.size() - 1001)), InputError);
  file.replace(file.find("1.2.840.10008.1.2.4.90"), 22, "1.2.840.10008.1.2.4.93");
  EXPECT_THAT([&] { decode_image(file); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("JPEG 2000 Part 2")));
}

}  // namespace
}  // namespace medley
