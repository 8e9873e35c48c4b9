#include "methods/commons/feature_maps.h"

#include <ATen/ops/cat.h>

#include <cmath>

#include "core/text.h"
#include "data/options.h"
#include "data/privacy_unit.h"
#include "data/reading_options.h"
#include "graph/extractors.h"
#include "methods/commons/options.h"
#include "model/editing.h"

namespace medley::commons {
namespace {

using Storage = FeatureMap::Storage;

// No wider than there may be rows, and narrow enough for all sites' Gram matrices to come to 2 GiB.
int64_t default_width(const Setup& setup) {
  constexpr int64_t kLeast = 128;
  const int64_t most = setup.type.modality == Modality::kImage ? 2304 : 1024;
  const auto affordable = static_cast<int64_t>(std::sqrt(0x1p31 / sizeof(float) / setup.clients));
  // Under noise no Gram matrix is sent, and the numbers of rows are not known.
  const int64_t under_noise = setup.type.modality == Modality::kImage ? 6144 : 512;
  const int64_t width = protects_patients(setup.config) && setup.config[kPool]
                            ? under_noise
                            : std::clamp(std::min(setup.most_samples * setup.clients, affordable), kLeast, most);
  // The other tasks send several Hessians for each output in every step.
  const auto for_newton = static_cast<int64_t>(512 / std::sqrt(setup.classes));
  return setup.task == TaskKind::kClassification ? width : std::clamp<int64_t>(for_newton, 16, width);
}

// Random convolutions at several dilations, as in ROCKET. Each filter reads a few of the channels, and sums to zero.
FixedNetwork window_features(const Setup& setup, int64_t width) {
  constexpr double kWeightOfShares = 4;  // A share of positive values varies far less than a logarithm does.
  const int64_t channels = setup.type.shape[0];
  const int64_t time = setup.type.shape[2];
  const int64_t taps = std::min<int64_t>(9, time / 2 + 1);
  Shape dilations{1};
  while (2 * dilations.back() * (taps - 1) <= time / 2 && dilations.size() < 6)
    dilations.push_back(2 * dilations.back());
  const int64_t filters = std::max<int64_t>(width / 2 / std::ssize(dilations), 1);

  FixedNetwork network{Graph("random convolutions", setup.type.shape)};
  Graph& graph = network.graph;
  const Stream stream(setup.seed, kServer, 0, "commons/filters");
  std::vector<int> parts{graph.add("moments", layer::Moments{})};
  std::vector<Tensor> scales{zeros({2 * channels}) + 1};
  for (const int64_t dilation : dilations) {
    const std::string name = fmt::format("dilation{}", dilation);
    const Window window{.size = {1, taps}, .stride = {1, time >= 64 ? 2 : 1}};
    graph.add(name, layer::Conv{filters, window, 1, false, {1, dilation}}, {0});
    parts.push_back(graph.add(name + ".moments", layer::Moments{.positives = true}));
    const Tensor bank = initial_value({name, {filters, channels, 1, taps}, Parameter::Start::kNormal, 1}, stream);
    const Tensor draws =
        initial_value({name + "/use", {filters, channels, 1, 1}, Parameter::Start::kUniform, 1}, stream).abs();
    const Tensor used = draws.le(draws.amin(1, true).clamp_min(std::min(0.3, 2.0 / static_cast<double>(channels))));
    network.weights[name + ".weight"] = (bank - bank.mean(3, true)) * used / std::sqrt(taps);
    scales.insert(scales.end(), {zeros({filters}) + 1, zeros({filters}) + kWeightOfShares});
  }
  graph.add("all", layer::Concat{}, parts);
  const Tensor scale = at::cat(scales);
  network.add_affine("scaled", scale, scale.gt(1) * (-kWeightOfShares / 2));
  return network;
}

FixedNetwork plain_features(const SampleType& type) {
  const bool text = type.modality == Modality::kText;
  FixedNetwork network{Graph(text ? "words" : "columns", type.shape)};
  network.graph.add("values", text ? Layer(layer::BagOfWords{type.vocabulary}) : layer::Flatten{});
  return network;
}

}  // namespace

void FixedNetwork::add_affine(const std::string& name, const Tensor& weight, const Tensor& bias) {
  constexpr layer::BatchNorm kNorm{.epsilon = 0.25};
  graph.add(name, kNorm);
  const Tensor none = zeros({graph.nodes().back().shape[0]});
  weights.insert({{name + ".weight", (none + weight).to(at::kFloat)},
                  {name + ".bias", (none + bias).to(at::kFloat)},
                  {name + ".running_mean", none},
                  {name + ".running_var", none + (1 - kNorm.epsilon)}});
}

void FixedNetwork::add_pixels(const Config& config, double centre, int64_t side) {
  const Shape image = graph.nodes().back().shape;
  if (const int64_t factor = std::min(image[1], image[2]) / side; factor > 1)
    graph.add("smaller", layer::AveragePool{square(factor, factor)});
  const auto by_channel = [&](const Numbers& values) {
    return tensor_of(values).repeat(image[0]).narrow(0, 0, image[0]);
  };
  add_affine("pixels", by_channel(config[options::kDeviation]), by_channel(config[options::kMean]) - centre);
}

Model FixedNetwork::model() const {
  Tensors dense = weights;
  for (auto& [name, tensor] : dense) tensor = tensor.contiguous();
  return {std::make_shared<Graph>(graph), fastest_for(graph), dense};
}

std::shared_ptr<const FeatureMap> configured_feature_map(Setup& setup, int64_t memory) {
  constexpr int64_t kSmallest = 8;  // side of an image, or length of a window, that is worth filtering
  constexpr int64_t kMostTableInputs = 16'384;
  Config& config = setup.config;
  const auto map = [&](const FixedNetwork& network, Storage storage) {
    return std::make_shared<FeatureMap>(network.model(), storage, memory);
  };
  if (config.given(kBackbone)) {
    if (!setup.images) config.refuse(kBackbone, "a backbone takes grey or colour images, and the data is none");
    return map(backbone_features(setup), config[options::kCache] == Caching::kNever ? Storage::kRun : Storage::kCache);
  }
  const Shape& shape = setup.type.shape;
  const bool image =
      setup.type.modality == Modality::kImage && shape.size() == 3 && std::min(shape[1], shape[2]) >= kSmallest;
  const bool window = setup.type.modality == Modality::kSensor && shape[2] >= kSmallest;
  if (setup.type.modality == Modality::kTable && shape[0] > kMostTableInputs) {
    config.refuse(options::kDataPath,
                  fmt::format("it gives {} inputs, and the limit for commons is {}, since its sums grow "
                              "with their square. Use fewer columns or categories, or another method",
                              with_commas(shape[0]), with_commas(kMostTableInputs)));
  }
  if (!image && !window) return map(plain_features(setup.type), Storage::kNone);
  config.set_default(kWidth, default_width(setup));
  return map((image ? image_features : window_features)(setup, config[kWidth]), Storage::kRun);
}

}  // namespace medley::commons
