#include "formats/images/decode.h"

#include <png.h>

#include <cmath>
#include <csetjmp>
#include <cstring>

#include "core/text.h"
#include "formats/images/dicom.h"
#include "formats/images/exif.h"
#include "formats/images/jpeg.h"
#include "medley/errors.h"

namespace medley {
namespace {

// libpng reports an error by jumping, so no object with a destructor may begin its life between a call and its guard.
class PngFile {
 public:
  explicit PngFile(std::string_view bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, on_read);
  }
  PngFile(const PngFile&) = delete;
  PngFile& operator=(const PngFile&) = delete;
  ~PngFile() { png_destroy_read_struct(&png_, &info_, nullptr); }

  // As it is stored, before any rotation.
  ImageHeader read_header() {
    guarded([&] { png_read_info(png_, info_); });
    return {.channels = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1,
            .height = png_get_image_height(png_, info_),
            .width = png_get_image_width(png_, info_),
            .bits = std::max<int64_t>(png_get_bit_depth(png_, info_), 8)};
  }

  Decoded read_pixels(const ImageHeader& header, const PixelRange& range) {
    guarded([&] {
      png_set_expand(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int64_t depth = png_get_channels(png_, info_);
    const int64_t size = header.bits / 8;
    std::vector<png_byte> pixels(header.height * header.width * depth * size);
    std::vector<png_bytep> rows(header.height);
    for (int64_t y = 0; y < header.height; ++y) rows[y] = &pixels[y * header.width * depth * size];
    guarded([&] {
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);
    });
    Image image(header.channels, header.height, header.width);
    PixelRange seen{.low = PixelRange().high, .high = 0};
    const auto level_at = [&](int64_t at) -> int {
      if (size == 1) return pixels[at];
      const int64_t value = 256 * pixels[2 * at] + pixels[2 * at + 1];  // The high byte comes first.
      seen = seen.joined({value, value});
      return range.level_of(value);
    };
    for (int64_t c = 0; c < image.channels; ++c) {
      for (int64_t i = 0; i < image.area(); ++i) {
        const int alpha = depth > image.channels ? pixels[(i * depth + image.channels) * size] : 255;
        const int on_white = (level_at(i * depth + c) * alpha + 255 * (255 - alpha) + 127) / 255;
        image.plane(c)[i] = static_cast<float>(on_white);
      }
    }
    return {std::move(image), size == 1 ? std::nullopt : std::optional(seen)};
  }

  int orientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &exif) == 0) return 1;
    return exif_orientation({reinterpret_cast<const char*>(exif), size});
  }

 private:
  template <class Work>
  void guarded(const Work& work) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp): libpng has no other way
    if (setjmp(png_jmpbuf(png_)) != 0) throw InputError("the PNG file is damaged or cut off: {}", fault_);
    work();
  }

  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngFile*>(png_get_error_ptr(png))->fault_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t size) {
    std::string_view& bytes = static_cast<PngFile*>(png_get_io_ptr(png))->bytes_;
    if (size > bytes.size()) png_error(png, "it ends too soon");
    std::memcpy(out, bytes.data(), size);
    bytes.remove_prefix(size);
  }

  std::string_view bytes_;
  std::string fault_;
  png_structp png_;
  png_infop info_;
};

bool is_png(std::string_view file) {
  if (file.starts_with("\x89PNG")) return true;
  if (file.starts_with("\xFF\xD8")) return false;
  throw InputError(
      "{}", file.empty() ? "it is empty" : "it is neither a PNG nor a JPEG file, nor DICOM, whatever its name says");
}

ImageHeader within_limit(const ImageHeader& header) {
  if (header.height * header.width <= kMaxPixels) return header;
  throw InputError("it has {}×{} pixels, and the limit is {}", header.width, header.height, with_commas(kMaxPixels));
}

ImageHeader as_shown(ImageHeader header, int orientation) {
  if (orientation >= 5) std::swap(header.height, header.width);
  return header;
}

}  // namespace

ImageHeader image_header(std::string_view file) {
  if (is_dicom(file)) return dicom_header(file).image;
  if (!is_png(file)) return as_shown(within_limit(jpeg_header(file)), exif_orientation(exif_in_jpeg(file)));
  PngFile png(file);
  const ImageHeader header = within_limit(png.read_header());
  return as_shown(header, png.orientation());
}

Decoded decode_image(std::string_view file, const Decoding& decoding) {
  if (is_dicom(file)) return decode_dicom(file, decoding);
  if (!is_png(file)) {
    within_limit(jpeg_header(file));
    return {upright(decode_jpeg(file, decoding), exif_orientation(exif_in_jpeg(file)))};
  }
  PngFile png(file);
  Decoded decoded = png.read_pixels(within_limit(png.read_header()), decoding.range);
  decoded.image = upright(std::move(decoded.image), png.orientation());
  return decoded;
}

}  // namespace medley
