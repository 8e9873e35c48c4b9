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

}  // namespace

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
