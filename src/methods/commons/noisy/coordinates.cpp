#include "methods/commons/noisy/coordinates.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/linalg_qr.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include <cmath>

#include "core/threads/run_context.h"
#include "data/options.h"
#include "methods/commons/feature_maps.h"

namespace medley::commons {
namespace {

constexpr int64_t kMostAxes = 640;
constexpr int64_t kSyntheticDirections = 256;

Tensor identity(int64_t side) { return (zeros({side}) + 1).diag(); }

// Those of pictures that have from 4 to 128 dead leaves.
Tensor synthetic_features(const Setup& setup) {
  constexpr int64_t kBatches = 128;
  constexpr int64_t kBatch = 8;
  const Shape& shape = setup.type.shape;
  const auto by_channel = [&](const Option<Numbers>& option) {
    return tensor_of(setup.config[option]).repeat(shape[0]).narrow(0, 0, shape[0]).to(at::kFloat).view({-1, 1, 1});
  };
  const Stream stream(setup.seed, kServer, 0, "commons/directions");
  const std::unique_ptr<Pass> pass = setup.feature_map->model().begin({});
  std::vector<Tensor> features;
  for (int64_t batch = 0; batch < kBatches; ++batch) {
    check_stop();
    const auto leaves = static_cast<int>(std::exp2(2 + 5 * static_cast<double>(batch) / kBatches));
    const Tensor pictures = at::upsample_bilinear2d(dead_leaves(kBatch, {shape[0], 32, 32}, leaves, stream.fork(batch)),
                                                    {shape[1], shape[2]}, false);
    features.push_back(
        pass->forward((pictures + 0.5 - by_channel(options::kMean)) / by_channel(options::kDeviation)).features);
  }
  return at::cat(features).to(at::kDouble);
}

}  // namespace

int64_t Coordinates::count_for(const Setup& setup) {
  const int64_t width = setup.feature_map->width();
  if (width <= kMostAxes) return width;
  return setup.images ? kSyntheticDirections : 0;
}

Schema Coordinates::schema(const Setup& setup) {
  const int64_t width = setup.feature_map->width();
  const int64_t count = count_for(setup);
  return {weights("centre", {width}), weights("directions", {count, width}), weights("scales", {count}),
          weights("radius", {}), weights("constant", {})};
}

Coordinates Coordinates::guessed(const Setup& setup) {
  constexpr double kWordsInAText = 30;
  const int64_t width = setup.feature_map->width();
  const int64_t count = count_for(setup);
  const double squared_length = setup.type.modality == Modality::kText ? kWordsInAText : static_cast<double>(width) / 2;
  Coordinates guess{.centre = zeros({width}),
                    .directions = count == width ? identity(width) : zeros({count, width}),
                    .scales = zeros({count}) + 1,
                    .radius = zeros({}) + std::sqrt(squared_length),
                    .constant = zeros({})};
  if (!setup.images) return guess;
  Tensor features = synthetic_features(setup);
  guess.centre = features.mean(0).to(at::kFloat);
  features -= features.mean(0);
  guess.radius = features.square().sum(1).mean().sqrt().clamp_min(1e-6).to(at::kFloat);
  if (count == width) return guess;
  const Tensor leading = std::get<1>(at::linalg_eigh(features.mm(features.t()))).slice(1, -count).flip(1);
  guess.directions = std::get<0>(at::linalg_qr(features.t().mm(leading))).t().to(at::kFloat).contiguous();
  return guess;
}

Coordinates Coordinates::from(const Tensors& fields) {
  return {fields.at("centre"), fields.at("directions"), fields.at("scales"), fields.at("radius"),
          fields.at("constant")};
}

void Coordinates::require_sound() const {
  const Tensor skew = directions.mm(directions.t()) - identity(scales.size(0));
  if (!(skew.norm().item<double>() < kLeastScale / 10) || !(radius.item<double>() > 0) ||
      !scales.equal(scales.clamp(kLeastScale, 1)))
    throw RunError("the server's coordinates are not those that commons would choose");
}

Tensors Coordinates::fields() const {
  return {
      {"centre", centre}, {"directions", directions}, {"scales", scales}, {"radius", radius}, {"constant", constant}};
}

Tensor Coordinates::apply(const Tensor& rows) const {
  if (scales.eq(1).all().item<bool>()) return rows / radius;
  const Tensor along = directions.to(rows.scalar_type());
  return rows.addmm(rows.mm(along.t()) * (scales - 1), along).div_(radius);
}

void Coordinates::move(const Tensor& by) {
  const Tensor step = by.to(at::kFloat);
  centre = centre + radius * (step + directions.t().mv(directions.mv(step) * (1 / scales - 1)));
}

double Coordinates::flatten(const Tensor& moments, double floor) {
  const auto [shares, axes] = at::linalg_eigh((moments + moments.t()) / 2);
  const Tensor map = (axes * (floor / shares.clamp_min(floor)).sqrt()).t() * scales;
  const auto [squares, turn] = at::linalg_eigh(map.t().mm(map));
  directions = turn.t().mm(directions.to(at::kDouble)).to(at::kFloat).contiguous();
  scales = squares.clamp_min(0).sqrt().to(at::kFloat).clamp(kLeastScale, 1);
  const double flattened = floor * shares.gt(floor).sum().item<double>();
  const double left = std::max(1 - (shares - floor).clamp_min(0).sum().item<double>(), flattened);
  radius = radius * std::sqrt(directions.size(0) == directions.size(1) ? left : (1 + left) / 2);
  return std::min(floor / left, 1.0);
}

}  // namespace medley::commons
