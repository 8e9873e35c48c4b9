#include "formats/images/jpeg2000.h"

#include <openjpeg.h>

#include <cstring>
#include <memory>

#include "medley/errors.h"

namespace medley {
namespace {

struct ByteSource {
  std::string_view bytes;
  size_t at = 0;

  static OPJ_SIZE_T read(void* out, OPJ_SIZE_T most, void* self) {
    auto& source = *static_cast<ByteSource*>(self);
    if (source.at >= source.bytes.size()) return static_cast<OPJ_SIZE_T>(-1);
    const size_t size = source.bytes.copy(static_cast<char*>(out), most, source.at);
    source.at += size;
    return size;
  }
  static OPJ_OFF_T skip(OPJ_OFF_T size, void* self) {
    static_cast<ByteSource*>(self)->at += size;
    return size;
  }
  static OPJ_BOOL seek(OPJ_OFF_T place, void* self) {
    static_cast<ByteSource*>(self)->at = place;
    return OPJ_TRUE;
  }
};

}  // namespace

std::vector<int32_t> decode_jpeg2000(std::string_view bytes, const ImageHeader& expected) {
  const auto require = [](bool good) {
    if (!good) throw InputError("its JPEG 2000 data is damaged, cut off, or not of the size that its header gives");
  };
  ByteSource source{bytes};
  const std::unique_ptr<opj_stream_t, decltype(&opj_stream_destroy)> stream(opj_stream_default_create(OPJ_TRUE),
                                                                            opj_stream_destroy);
  opj_stream_set_user_data(stream.get(), &source, nullptr);
  opj_stream_set_user_data_length(stream.get(), bytes.size());
  opj_stream_set_read_function(stream.get(), ByteSource::read);
  opj_stream_set_skip_function(stream.get(), ByteSource::skip);
  opj_stream_set_seek_function(stream.get(), ByteSource::seek);
  const std::unique_ptr<opj_codec_t, decltype(&opj_destroy_codec)> codec(
      opj_create_decompress(bytes.starts_with("\xFF\x4F") ? OPJ_CODEC_J2K : OPJ_CODEC_JP2), opj_destroy_codec);
  opj_dparameters_t parameters;
  opj_set_default_decoder_parameters(&parameters);
  require(opj_setup_decoder(codec.get(), &parameters) != 0);

  opj_image_t* opened = nullptr;
  const bool has_header = opj_read_header(stream.get(), codec.get(), &opened) != 0;
  const std::unique_ptr<opj_image_t, decltype(&opj_image_destroy)> image(opened, opj_image_destroy);
  const auto fits = [&] {
    return std::cmp_equal(image->numcomps, expected.channels) &&
           std::ranges::all_of(std::span(image->comps, image->numcomps), [&](const opj_image_comp_t& plane) {
             return std::cmp_equal(plane.w, expected.width) && std::cmp_equal(plane.h, expected.height);
           });
  };
  require(has_header && fits() && opj_decode(codec.get(), stream.get(), image.get()) != 0 && fits());
  std::vector<int32_t> values(expected.height * expected.width * expected.channels);
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = image->comps[i % expected.channels].data[i / expected.channels];
  return values;
}

}  // namespace medley
