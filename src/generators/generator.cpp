#include "generators/generator.h"

#include <cmath>

#include "image/filters.h"

namespace medley {

Tensor Generator::sample(int64_t n, Stream& stream, const Tensors& fitted) const {
  const auto found = fitted.find("latents");
  if (found == fitted.end()) return normal_draws({n, latent_width()}, stream);
  std::vector<int64_t> rows(n);
  for (int64_t& row : rows) row = stream.below(found->second.size(0));
  return found->second.index_select(0, tensor_of(rows));
}

Tensor normal_draws(const Shape& shape, Stream& stream) {
  const Array draws(DType::kFloat32, shape);
  for (float& value : draws.values<float>()) value = static_cast<float>(stream.normal());
  return to_tensor(draws);
}

Image fitted_to(const Tensor& image, const Shape& shape) {
  const Tensor held = image.clamp(0, 1) * kWhite;
  const Array values = to_array(shape[0] == 1 ? held.mean(0, true) : held.expand({shape[0], -1, -1}));
  Image whole(shape[0], image.size(1), image.size(2));
  std::ranges::copy(values.values<float>(), whole.values.begin());
  const auto ratio = [](int64_t wanted, int64_t side) {
    return static_cast<double>(wanted) / static_cast<double>(side);
  };
  const double scale = std::max(ratio(shape[1], whole.height), ratio(shape[2], whole.width));
  const int64_t height = std::lround(scale * static_cast<double>(whole.height));
  const int64_t width = std::lround(scale * static_cast<double>(whole.width));
  return cropped(resized(whole, height, width, Resampling::kBilinear),
                 {(height - shape[1]) / 2, (width - shape[2]) / 2, shape[1], shape[2]}, Border::kReplicate);
}

}  // namespace medley
