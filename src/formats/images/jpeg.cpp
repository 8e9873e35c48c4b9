#include "formats/images/jpeg.h"

// clang-format off: libjpeg's headers need <cstdio> and each other, in this order
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on
#include <turbojpeg.h>

#include <array>
#include <csetjmp>
#include <memory>

#include "medley/errors.h"

namespace medley {
namespace {

class Codec {
 public:
  explicit Codec(int purpose) : handle_(tj3Init(purpose), tj3Destroy) { check(handle_ ? 0 : -1); }

  tjhandle get() const { return handle_.get(); }
  void check(int status) const {
    if (status != 0) throw InputError("the JPEG codec failed: {}", tj3GetErrorStr(get()));
  }

 private:
  std::unique_ptr<void, void (*)(tjhandle)> handle_;
};

int format_of(const Image& image) { return image.channels == 1 ? TJPF_GRAY : TJPF_RGB; }

// Where the value at `index` lies when a pixel's channels are side by side.
int64_t interleaved(const Image& image, int64_t index) {
  return index % image.area() * image.channels + index / image.area();
}

// TurboJPEG tells only of a file's first flaw, so reading goes through libjpeg's own interface. That reports an error
// by jumping, so no object with a destructor may begin its life between a call and its guard.
class JpegFile {
 public:
  JpegFile(std::string_view bytes, bool first_flaw_only) : first_flaw_only_(first_flaw_only) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    });
  }
  JpegFile(const JpegFile&) = delete;
  JpegFile& operator=(const JpegFile&) = delete;
  ~JpegFile() { jpeg_destroy_decompress(&info_); }

  ImageHeader read_header() {
    guarded([&] { jpeg_read_header(&info_, TRUE); });
    if (info_.data_precision != 8)
      throw InputError("the JPEG file has {} bits a value, and those of 8 are read", info_.data_precision);
    return {.channels = info_.jpeg_color_space == JCS_GRAYSCALE ? 1 : 3,
            .height = info_.image_height,
            .width = info_.image_width};
  }

  Image read_pixels(const ImageHeader& header, int64_t enough) {
    info_.scale_num = 1;
    info_.scale_denom = enough > 0 ? 8 : 1;
    while (info_.scale_denom > 1 && std::min(header.height, header.width) < enough * info_.scale_denom)
      info_.scale_denom /= 2;
    const bool inks = info_.out_color_space == JCS_CMYK;
    if (!inks) info_.out_color_space = header.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    guarded([&] { jpeg_start_decompress(&info_); });
    Image image(header.channels, info_.output_height, info_.output_width);
    const int64_t depth = info_.output_components;
    std::vector<unsigned char> pixels(image.area() * depth);
    guarded([&] {
      while (info_.output_scanline < info_.output_height) {
        JSAMPROW row = &pixels[info_.output_scanline * image.width * depth];
        jpeg_read_scanlines(&info_, &row, 1);
      }
      jpeg_finish_decompress(&info_);
    });
    for (int64_t c = 0; c < image.channels; ++c) {
      for (int64_t i = 0; i < image.area(); ++i) {
        // Inks are stored inverted, as the light that they leave.
        const int value = inks ? (pixels[i * depth + c] * pixels[i * depth + 3] + 127) / 255 : pixels[i * depth + c];
        image.plane(c)[i] = static_cast<float>(value);
      }
    }
    return image;
  }

 private:
  // NOLINTBEGIN(modernize-avoid-setjmp-longjmp): libjpeg has no other way
  template <class Work>
  void guarded(const Work& work) {
    if (setjmp(guard_) != 0) throw InputError("the JPEG file is damaged or cut off: {}", fault_.data());
    work();
  }

  static JpegFile& of(j_common_ptr info) { return *static_cast<JpegFile*>(info->client_data); }

  static void on_error(j_common_ptr info) {
    info->err->format_message(info, of(info).fault_.data());
    std::longjmp(of(info).guard_, 1);
  }

  // Each scan of a progressive file costs a pass over the picture.
  static void on_progress(j_common_ptr info) {
    constexpr int kMostScans = 500;
    if (of(info).info_.input_scan_number <= kMostScans) return;
    of(info).fault_ = {"it has too many scans"};
    std::longjmp(of(info).guard_, 1);
  }
  // NOLINTEND(modernize-avoid-setjmp-longjmp)

  // Cameras and editors leave these flaws, and no pixel is the worse for them. Any other warning means damage.
  static void on_message(j_common_ptr info, int level) {
    constexpr std::array kHarmless{JWRN_EXTRANEOUS_DATA, JWRN_NOT_SEQUENTIAL, JWRN_JFIF_MAJOR};
    if (level >= 0 || (info->err->num_warnings++ > 0 && of(info).first_flaw_only_)) return;
    if (std::ranges::find(kHarmless, info->err->msg_code) == kHarmless.end()) on_error(info);
  }

  bool first_flaw_only_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf guard_{};
  std::array<char, JMSG_LENGTH_MAX> fault_{};
};

}  // namespace

ImageHeader jpeg_header(std::string_view file) { return JpegFile(file, true).read_header(); }

Image decode_jpeg(std::string_view file, const Decoding& decoding) {
  JpegFile jpeg(file, decoding.first_flaw_only);
  return jpeg.read_pixels(jpeg.read_header(), decoding.enough);
}

std::string encode_jpeg(const Image& image, int quality) {
  std::vector<unsigned char> pixels(image.size());
  for (int64_t i = 0; i < image.size(); ++i)
    pixels[interleaved(image, i)] = static_cast<unsigned char>(image.values[i]);
  const Codec codec(TJINIT_COMPRESS);
  codec.check(tj3Set(codec.get(), TJPARAM_QUALITY, quality));
  codec.check(tj3Set(codec.get(), TJPARAM_SUBSAMP, image.channels == 1 ? TJSAMP_GRAY : TJSAMP_420));
  unsigned char* bytes = nullptr;
  size_t size = 0;
  const int status = tj3Compress8(codec.get(), pixels.data(), static_cast<int>(image.width), 0,
                                  static_cast<int>(image.height), format_of(image), &bytes, &size);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, tj3Free);
  codec.check(status);
  return {bytes, bytes + size};
}

Image through_jpeg(const Image& image, int quality) {
  const std::string file = encode_jpeg(image, quality);
  std::vector<unsigned char> pixels(image.size());
  const Codec codec(TJINIT_DECOMPRESS);
  codec.check(tj3Decompress8(codec.get(), reinterpret_cast<const unsigned char*>(file.data()), file.size(),
                             pixels.data(), 0, format_of(image)));
  Image decoded = image;
  for (int64_t i = 0; i < image.size(); ++i) decoded.values[i] = pixels[interleaved(image, i)];
  return decoded;
}

}  // namespace medley
