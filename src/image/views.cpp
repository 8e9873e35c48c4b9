#include "image/views.h"

#include <cmath>

#include "image/pixel_ops.h"

namespace medley {
namespace {

constexpr int64_t kPadding = 4;

Image maybe_flipped(Image image, Stream& stream) { return stream.uniform() < 0.5 ? flipped(std::move(image)) : image; }

// A box of the padded image, in the coordinates of the image itself.
Box random_box(const Image& image, Stream& stream) {
  const Box whole{-kPadding, -kPadding, image.height + 2 * kPadding, image.width + 2 * kPadding};
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = stream.uniform(0.2, 1) * static_cast<double>(whole.height * whole.width);
    const double aspect = std::exp(stream.uniform(std::log(0.75), -std::log(0.75)));
    const int64_t height = std::lround(std::sqrt(area / aspect));
    const int64_t width = std::lround(std::sqrt(area * aspect));
    if (height > whole.height || width > whole.width) continue;
    return {whole.top + stream.below(whole.height - height + 1), whole.left + stream.below(whole.width - width + 1),
            height, width};
  }
  return whole;
}

Image jittered(Image image, Stream& stream) {
  constexpr std::array kSteps{with_brightness, with_contrast, with_saturation, with_hue_turned};
  for (const int64_t step : stream.permutation(kSteps.size())) {
    const double amount = kSteps[step] == with_hue_turned ? stream.uniform(-0.1, 0.1) : stream.uniform(0.6, 1.4);
    image = kSteps[step](std::move(image), static_cast<float>(amount));
  }
  return image;
}

Image after_random_operation(Image image, Stream& stream) {
  const int64_t operation = stream.below(9);
  const double level = stream.uniform(0.1, 3);
  const double sign = stream.below(2) == 0 ? 1 : -1;
  const auto shear = static_cast<float>(sign * 0.03 * level);
  const auto shift = [&](int64_t side) {
    return static_cast<float>(sign * std::floor(level * static_cast<double>(side) / 30));
  };
  switch (operation) {
    case 0:
      return autocontrast(std::move(image));
    case 1:
      return equalize(std::move(image));
    case 2:
      return posterize(std::move(image), 4 - static_cast<int>(0.4 * level));
    case 3:
      return solarize(std::move(image), 256 - static_cast<int>(25.6 * level));
    case 4:
      return rotated(image, sign * std::floor(3 * level));
    case 5:
      return warped(image, {1, shear, 0, 0, 1, 0});
    case 6:
      return warped(image, {1, 0, 0, shear, 1, 0});
    case 7:
      return warped(image, {1, 0, shift(image.width), 0, 1, 0}, false);
    default:
      return warped(image, {1, 0, 0, 0, 1, shift(image.height)}, false);
  }
}

}  // namespace

Image shifted_view(const Image& image, Border border, Stream& stream) {
  const auto shift = [&] { return stream.below(2 * kPadding + 1) - kPadding; };
  const Box box{shift(), shift(), image.height, image.width};
  return maybe_flipped(cropped(image, box, border), stream);
}

Image public_view(const Image& image, Stream& stream) {
  const Image shifted = shifted_view(image, Border::kBlack, stream);
  return rotated(shifted, stream.uniform(-15, 15), false);
}

Image simple_view(const Image& image, Stream& stream) {
  const Image part = cropped(image, random_box(image, stream), Border::kMirror);
  Image view = resized(part, image.height, image.width, Resampling::kBilinear);
  if (stream.uniform() < 0.8) view = jittered(std::move(view), stream);
  if (stream.uniform() < 0.2) view = with_channels(luma(view), image.channels);
  if (stream.uniform() < 0.5) view = blurred(view, stream.uniform(0.1, 2));
  return maybe_flipped(quantised(std::move(view)), stream);
}

Image augmix(const Image& image, double share, Stream& stream) {
  Image mix = scaled(image, static_cast<float>(1 - share));
  for (const double weight : stream.dirichlet(1, 3)) {
    Image chain = image;
    for (int64_t depth = 1 + stream.below(3); depth > 0; --depth)
      chain = after_random_operation(std::move(chain), stream);
    mix = blended(std::move(mix), 1, chain, static_cast<float>(share * weight));
  }
  return clipped(std::move(mix));  // against rounding
}

Image augmix(const Image& image, Stream& stream) {
  const double share = stream.uniform();
  return augmix(image, share, stream);
}

}  // namespace medley
