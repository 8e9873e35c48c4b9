#include "image/jpeg.h"

#include <turbojpeg.h>

#include <memory>

#include "core/error.h"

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

// Cameras and editors leave these flaws, and no pixel is the worse for them. Any other warning means damage.
void check_decoding(const Codec& codec, int status) {
  if (status == 0) return;
  const std::string_view message = tj3GetErrorStr(codec.get());
  for (const char* flaw : {"extraneous bytes", "Invalid SOS parameters", "unknown JFIF revision"}) {
    if (tj3GetErrorCode(codec.get()) == TJERR_WARNING && message.find(flaw) != std::string_view::npos) return;
  }
  throw InputError("the JPEG file is damaged or cut off: {}", message);
}

const unsigned char* bytes_of(std::string_view file) { return reinterpret_cast<const unsigned char*>(file.data()); }

ImageHeader read_header(const Codec& codec, std::string_view file) {
  check_decoding(codec, tj3DecompressHeader(codec.get(), bytes_of(file), file.size()));
  const ImageHeader header{.channels = tj3Get(codec.get(), TJPARAM_COLORSPACE) == TJCS_GRAY ? 1 : 3,
                           .height = tj3Get(codec.get(), TJPARAM_JPEGHEIGHT),
                           .width = tj3Get(codec.get(), TJPARAM_JPEGWIDTH)};
  if (header.height < 1 || header.width < 1) throw InputError("the JPEG file holds no picture");
  const int bits = tj3Get(codec.get(), TJPARAM_PRECISION);
  if (bits != 8) throw InputError("the JPEG file has {} bits a value, and those of 8 are read", bits);
  return header;
}

}  // namespace

ImageHeader jpeg_header(std::string_view file) { return read_header(Codec(TJINIT_DECOMPRESS), file); }

Image decode_jpeg(std::string_view file, int64_t enough) {
  constexpr int kMostScans = 500;  // Each scan of a progressive file costs a pass over the picture.
  const Codec codec(TJINIT_DECOMPRESS);
  codec.check(tj3Set(codec.get(), TJPARAM_SCANLIMIT, kMostScans));
  const ImageHeader header = read_header(codec, file);
  int shrink = enough > 0 && tj3Get(codec.get(), TJPARAM_LOSSLESS) == 0 ? 8 : 1;
  while (shrink > 1 && std::min(header.height, header.width) < enough * shrink) shrink /= 2;
  codec.check(tj3SetScalingFactor(codec.get(), {1, shrink}));
  Image image(header.channels, (header.height + shrink - 1) / shrink, (header.width + shrink - 1) / shrink);

  const int space = tj3Get(codec.get(), TJPARAM_COLORSPACE);
  const bool inks = space == TJCS_CMYK || space == TJCS_YCCK;
  const int64_t depth = inks ? 4 : image.channels;
  std::vector<unsigned char> pixels(image.area() * depth);
  check_decoding(codec, tj3Decompress8(codec.get(), bytes_of(file), file.size(), pixels.data(), 0,
                                       inks ? TJPF_CMYK : format_of(image)));
  for (int64_t c = 0; c < image.channels; ++c) {
    for (int64_t i = 0; i < image.area(); ++i) {
      // Inks are stored inverted, as the light that they leave.
      const int value = inks ? (pixels[i * depth + c] * pixels[i * depth + 3] + 127) / 255 : pixels[i * depth + c];
      image.plane(c)[i] = static_cast<float>(value);
    }
  }
  return image;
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
