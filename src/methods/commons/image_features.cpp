// Random patch features (Coates and Ng; Recht and others) at two scales and in two layers. Their filters are whitened
// for what natural images are like in general, since whitening them for the sites' images would make the map depend on
// those.
#include <ATen/ops/cartesian_prod.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cdist.h>
#include <ATen/ops/im2col.h>
#include <ATen/ops/kron.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <numeric>

#include "methods/commons/feature_maps.h"
#include "methods/commons/options.h"
#include "train/losses.h"

namespace medley::commons {
namespace {

struct Bank {
  Tensor weight;  // [filters, channels, size, size]
  Tensor bias;
};

Tensor identity(int64_t side) { return (zeros({side}, DType::kFloat64) + 1).diag(); }

// The projection that takes a patch's mean away.
Tensor centring(int64_t depth) { return identity(depth) - 1.0 / static_cast<double>(depth); }

// Random unit filters on whitened patches. They are drawn like such patches, so they spend nothing on directions that
// hold only noise. Only functions of the covariance are used, so the signs of its eigenvectors do not matter.
Tensor whitened_filters(const Tensor& covariance, int64_t count, double noise, const Stream& stream) {
  const auto decomposed = at::linalg_eigh(covariance);
  const Tensor values = std::get<0>(decomposed).clamp_min(0);
  const Tensor& vectors = std::get<1>(decomposed);
  const auto function = [&](const Tensor& of_values) { return (vectors * of_values).mm(vectors.t()); };
  const Tensor draws = initial_value({"filters", {count, covariance.size(0)}, Parameter::Start::kNormal, 1}, stream);
  const Tensor directions = unit_rows(draws.to(at::kDouble).mm(function(values / (values + noise))));
  return directions.mm(function((values + noise).rsqrt())).mm(centring(covariance.size(0)));
}

// Each filter is followed by its mirror image. A flipped image then gives the flipped map, with each pair exchanged.
Bank with_mirrors(const Tensor& filters, const Tensor& bias, int64_t size, bool paired_inputs) {
  const Tensor plain = filters.to(at::kFloat).view({filters.size(0), -1, size, size});
  const Tensor mirrored = paired_inputs ? plain.unflatten(1, {-1, 2}).flip({2, 4}).flatten(1, 2) : plain.flip(3);
  return {at::stack({plain, mirrored}, 1).flatten(0, 1), bias.to(at::kFloat).repeat_interleave(2)};
}

// Pixels are taken to be less alike the farther apart they are, and a pixel's channels to be much alike.
Bank pixel_bank(int64_t pairs, int64_t channels, int64_t size, const Stream& stream) {
  constexpr double kNoise = 0.15;
  Numbers side(size);
  std::iota(side.begin(), side.end(), 0);
  const Tensor places = at::cartesian_prod({tensor_of(side), tensor_of(side)});
  const Tensor in_space = (at::cdist(places, places) * std::log(0.9)).exp();
  const int64_t depth = channels * size * size;
  const Tensor covariance = centring(depth).mm(at::kron(0.9 + 0.1 * identity(channels), in_space)).mm(centring(depth));
  const Tensor scaled = covariance * (0.85 * static_cast<double>(depth)) / covariance.trace();
  return with_mirrors(whitened_filters(scaled, pairs, kNoise, stream), zeros({pairs}), size, false);
}

void add_patches(FixedNetwork& network, const std::string& name, int input, const Bank& bank, layer::Patches patches) {
  patches.filters = bank.weight.size(0);
  patches.size = bank.weight.size(2);
  network.graph.add(name, patches, {input});
  network.weights.insert({{name + ".weight", bank.weight}, {name + ".bias", bank.bias}});
}

// The second layer's filters, for patches of what `first` makes of dead leaves.
Bank second_bank(int64_t pairs, int64_t size, const Bank& first, const layer::Patches& pooling, double epsilon,
                 const Stream& stream) {
  constexpr int64_t kPictures = 128;
  constexpr int kLeaves = 60;
  const Shape picture{first.weight.size(1), 32, 32};
  FixedNetwork network{Graph("dead leaves", picture)};
  add_patches(network, "first", 0, first, pooling);
  const Shape map = network.graph.nodes().back().shape;
  network.graph.add("flat", layer::Flatten{});
  const Tensor pictures = dead_leaves(kPictures, picture, kLeaves, stream.fork("leaves"));
  const Tensor maps = network.model().begin({})->forward(pictures).features.unflatten(1, map);

  Tensor patches = at::im2col(maps, {size, size}, {1, 1}, {0, 0}, {1, 1}).mT().flatten(0, 1);
  patches = patches - patches.mean(1, true);
  patches = patches / (patches.square().mean(1, true) + epsilon).sqrt();
  const Tensor mean = patches.mean(0);
  patches = patches - mean;
  const Tensor covariance = (patches.t().mm(patches) / patches.size(0)).to(at::kDouble);
  Tensor filters = whitened_filters(covariance, pairs, covariance.diagonal().mean().item<double>(), stream);
  filters = filters / (filters.mm(covariance) * filters).sum(1, true).sqrt();
  return with_mirrors(filters, -filters.mv(mean.to(at::kDouble)), size, true);
}

// Pools over a grid of 2 × 2 cells that overlap by half. With `mirror` it takes the mean of the image's features and
// its flip's.
int add_features(FixedNetwork& network, const std::string& name, int input, const Bank& bank, layer::Patches patches,
                 bool mirror) {
  const Shape image = network.graph.nodes()[input].shape;
  const Pair places{image[1] - bank.weight.size(2) + 1, image[2] - bank.weight.size(3) + 1};
  patches.pool_stride = {(places.h + 1) / 3, (places.w + 1) / 3};
  patches.pool = {places.h - patches.pool_stride.h, places.w - patches.pool_stride.w};
  add_patches(network, name, input, bank, patches);
  if (mirror) network.graph.add(name + ".mirror", layer::MirrorMean{});
  return network.graph.add(name + ".flat", layer::Flatten{});
}

// A filter gives two features in each of the four cells, and under `mirror` so does a pair.
int64_t pairs_for(int64_t features, bool mirror) { return std::max<int64_t>(features / (mirror ? 8 : 16), 1); }

constexpr layer::Patches kOfPixels{.threshold = 0.6, .epsilon = 1e-3};

int add_second_layer(FixedNetwork& network, int pixels, int64_t features, bool mirror, const Stream& stream) {
  constexpr int64_t kSize = 3;
  constexpr int64_t kStride = 3;
  constexpr layer::Patches kOfMaps{.threshold = 1, .epsilon = 0.01};
  const Shape image = network.graph.nodes()[pixels].shape;
  // The windows must end at the image's edge, or the map would not be symmetric.
  const auto window = [](int64_t side) { return 5 + (side - kSize + 1 - 5) % kStride; };
  layer::Patches pooling = kOfPixels;
  pooling.pool = {window(image[1]), window(image[2])};
  pooling.pool_stride = {kStride, kStride};
  const Bank lower = pixel_bank(32, image[0], kSize, stream.fork("lower"));
  add_patches(network, "lower", pixels, lower, pooling);
  const Bank upper =
      second_bank(pairs_for(features, mirror), kSize, lower, pooling, kOfMaps.epsilon, stream.fork("upper"));
  return add_features(network, "upper", network.graph.last(), upper, kOfMaps, mirror);
}

}  // namespace

Tensor dead_leaves(int64_t count, const Shape& image, int leaves, Stream stream) {
  constexpr int64_t kFine = 2;  // Each pixel is the mean of so many points along each side.
  const int64_t side = kFine * image[1];
  const Array all(DType::kFloat32, {count, image[0], side, side});
  for (int64_t picture = 0; picture < count; ++picture) {
    const std::span<float> planes =
        all.values<float>().subspan(picture * image[0] * side * side, image[0] * side * side);
    std::vector<double> tint(image[0], stream.uniform(-0.3, 0.3));
    for (double& channel : tint) channel += 0.08 * stream.normal();
    for (int leaf = 0; leaf < leaves; ++leaf) {
      const double radius = leaf == 0 ? 1e3 : kFine / stream.uniform(1.0 / 24, 1.0 / 2);
      const double y = stream.uniform() * static_cast<double>(side);
      const double x = stream.uniform() * static_cast<double>(side);
      const double light = 0.2 * stream.normal();
      for (int64_t c = 0; c < image[0]; ++c) {
        const auto colour = static_cast<float>(std::clamp(tint[c] + light + 0.06 * stream.normal(), -0.5, 0.5));
        for (int64_t row = 0; row < side; ++row) {
          const double reach = std::sqrt(std::max(radius * radius - std::pow(static_cast<double>(row) - y, 2), 0.0));
          const auto column = [&](double at) { return std::clamp<int64_t>(std::lround(at), 0, side); };
          const auto line = planes.begin() + (c * side + row) * side;
          std::fill(line + column(x - reach), line + column(x + reach), colour);
        }
      }
    }
  }
  return to_tensor(all).view({count, image[0], image[1], kFine, image[1], kFine}).mean({3, 5});
}

FixedNetwork image_features(const Setup& setup, int64_t width) {
  constexpr int64_t kSize = 4;
  // Up to this width more filters on the pixels are worth as much as a second layer, and cost less.
  constexpr int64_t kForOneLayer = 2304;
  const Stream stream(setup.seed, kServer, 0, "commons/filters");
  FixedNetwork network{Graph("random patches", setup.type.shape)};
  Graph& graph = network.graph;
  const bool mirror = setup.config[kMirror];
  network.add_pixels(setup.config, 0.5, 32);
  const int pixels = graph.last();
  const Shape image = graph.nodes().back().shape;
  const int64_t side = std::min(image[1], image[2]);
  const int64_t deep = side >= 20 ? 2 * std::max<int64_t>(width - kForOneLayer, 0) / 3 : 0;
  const int64_t coarse = side >= 16 ? 4 * (width - deep) / 9 : 0;

  std::vector<int> parts;
  std::vector<Tensor> scales;
  const auto add = [&](int part, double scale) {
    parts.push_back(part);
    scales.push_back(zeros(graph.nodes()[part].shape) + scale);
  };
  const auto add_one_layer = [&](const char* name, int input, int64_t features, double scale) {
    add(add_features(network, name, input, pixel_bank(pairs_for(features, mirror), image[0], kSize, stream.fork(name)),
                     kOfPixels, mirror),
        scale);
  };
  add_one_layer("fine", pixels, width - deep - coarse, 1);
  if (coarse > 0) {
    const Window halving{.size = {2 + image[1] % 2, 2 + image[2] % 2}, .stride = {2, 2}};
    add_one_layer("coarse", graph.add("half", layer::AveragePool{halving}, {pixels}), coarse, 0.8);
  }
  if (deep > 0) add(add_second_layer(network, pixels, deep, mirror, stream), 0.7);
  if (parts.size() > 1) graph.add("all", layer::Concat{}, parts);
  // Features are near 0.4, and sums in float32 would lose their small differences.
  network.add_affine("centred", at::cat(scales), -0.4 * at::cat(scales));
  return network;
}

}  // namespace medley::commons
