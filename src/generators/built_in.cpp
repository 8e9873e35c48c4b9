// The generators that are graphs: the TAESD family, an MLP, and the small autoencoder.
#include <ATen/ops/cat.h>

#include <cmath>
#include <set>

#include "core/files.h"
#include "core/threads/run_context.h"
#include "data/download/download.h"
#include "formats/arrays/safetensors.h"
#include "generators/generator.h"
#include "graph/generators.h"
#include "image/filters.h"
#include "medley/errors.h"
#include "train/optimizer.h"

namespace medley {
namespace {

constexpr int64_t kMaxWeightBytes = int64_t{1} << 30U;
constexpr int64_t kBatch = 32;
constexpr int64_t kMostEncoded = 512;

// The clients' shape with these channels, and sides rounded up to whole latents.
Shape canvas(const GeneratorSettings& settings, int64_t channels) {
  const auto whole = [](int64_t side) { return (side + kPixelsALatent - 1) / kPixelsALatent * kPixelsALatent; };
  return {channels, whole(settings.image[1]), whole(settings.image[2])};
}

Shape latent_of(const Shape& image, int64_t channels) {
  return {channels, image[1] / kPixelsALatent, image[2] / kPixelsALatent};
}

// Public images of this shape, from 0 to 1.
Tensor pictures(const View& data, std::span<const int64_t> positions, const Shape& shape) {
  std::vector<float> values;
  for (const int64_t position : positions) {
    const Image image =
        resized(with_channels(data.image(position), shape[0]), shape[1], shape[2], Resampling::kBilinear);
    values.insert(values.end(), image.values.begin(), image.values.end());
  }
  return tensor_of(values).reshape({-1, shape[0], shape[1], shape[2]}) / kWhite;
}

Model untrained_model(Graph graph, int64_t seed) {
  return {std::make_shared<Graph>(std::move(graph)), Executor::kTorch, Stream(seed, kServer, 0, "generator")};
}

Tensor in_batches(const Model& model, const Tensor& inputs) {
  Shape shape = model.graph().nodes().front().shape;
  shape.insert(shape.begin(), -1);
  const std::unique_ptr<Pass> pass = model.begin({});
  std::vector<Tensor> outputs;
  for (const Tensor& batch : inputs.reshape(shape).split(kBatch)) {
    check_stop();
    outputs.push_back(pass->forward(batch).logits);
  }
  return at::cat(outputs);
}

Tensor encoded(const Model& encoder, const View& data, Stream stream) {
  std::vector<int64_t> positions = stream.permutation(data.size());
  positions.resize(std::min(data.size(), kMostEncoded));
  return in_batches(encoder, pictures(data, positions, encoder.graph().nodes().front().shape)).flatten(1);
}

// Random weights give nearly one grey whatever the latent, which would be no fair control. So what differs among a
// batch's images is brought to the contrast of photographs.
Tensor with_natural_contrast(const Tensor& images) {
  const Tensor varied = images.size(0) > 1 ? images - images.mean(0) : images - images.mean();
  return 0.5 + 0.25 * varied / varied.square().mean().sqrt().clamp_min(1e-20);
}

class WeightFile {
 public:
  explicit WeightFile(const fs::path& path)
      : path_(path), arrays_(parse_safetensors(read_file(path, kMaxWeightBytes), path_).arrays) {}

  bool has(const std::string& name) const { return arrays_.contains(name); }

  const Shape& shape(const std::string& name, size_t sides) const {
    if (!has(name) || arrays_.at(name).shape().size() != sides || arrays_.at(name).count() == 0) {
      throw InputError("{} has no \"{}\" of {} dimensions, so it is not the network that was expected", path_, name,
                       sides);
    }
    return arrays_.at(name).shape();
  }

  Model model(Graph graph) const {
    Tensors values;
    for (const Parameter& parameter : graph.parameters()) {
      if (!has(parameter.name))
        throw InputError("{} lacks \"{}\", which {} needs", path_, parameter.name, graph.name());
      const Array& array = arrays_.at(parameter.name);
      if (array.shape() != parameter.shape || array.dtype() != DType::kFloat32 || !array.all_finite()) {
        throw InputError("{}: \"{}\" is {}, and {} needs finite float32{}", path_, parameter.name, array.describe(),
                         graph.name(), parameter.shape);
      }
      values[parameter.name] = to_tensor(array);
    }
    for (const auto& [name, array] : arrays_) {
      if (!values.contains(name))
        throw InputError("{} holds \"{}\", for which {} has no place", path_, name, graph.name());
    }
    return untrained_model(std::move(graph), 0).with(values);
  }

 private:
  std::string path_;
  Arrays arrays_;
};

// A decoder from a file, and perhaps its encoder.
class Stored : public Generator {
 public:
  Stored(const fs::path& path, const GeneratorSettings& settings)
      : untrained_(settings.untrained), decoder_(decoder_in(WeightFile(path), path, settings)) {
    files.push_back(path);
    if (untrained_) decoder_ = untrained_model(decoder_.graph(), settings.seed);
    if (settings.fitted && !is_mlp()) read_encoder(path, settings);  // An MLP's own domain is the normal one.
  }

  int64_t latent_width() const override { return count_of(decoder_.graph().nodes().front().shape); }

  Tensors fit(const View& public_data, const Stream& stream) const override {
    return encoder_ ? Tensors{{"latents", encoded(*encoder_, public_data, stream)}} : Tensors();
  }

  Tensor images(const Tensor& latents, const Tensors& /*fitted*/) const override {
    Tensor made = in_batches(decoder_, latents);
    if (is_mlp()) made = (made.unflatten(1, {1, side_of(made.size(1)), -1}) + 1) / 2;
    return untrained_ ? with_natural_contrast(made) : made;
  }

 private:
  static int64_t side_of(int64_t pixels) { return std::lround(std::sqrt(static_cast<double>(pixels))); }
  bool is_mlp() const { return decoder_.graph().nodes().front().shape.size() == 1; }

  static Model decoder_in(const WeightFile& file, const fs::path& path, const GeneratorSettings& settings) {
    if (file.has("1.weight")) {
      return file.model(
          taesd_decoder(latent_of(canvas(settings, 3), file.shape("1.weight", 4)[1]), file.has("3.pool.0.weight")));
    }
    std::vector<int64_t> widths{file.shape("0.weight", 2)[1]};
    for (int index = 0; file.has(fmt::format("{}.weight", index)); index += 2)
      widths.push_back(file.shape(fmt::format("{}.weight", index), 2)[0]);
    if (side_of(widths.back()) * side_of(widths.back()) != widths.back()) {
      throw InputError("{} ends in {} values, which is not a square image", path.string(), widths.back());
    }
    return file.model(mlp_generator(widths));
  }

  void read_encoder(const fs::path& decoder, const GeneratorSettings& settings) {
    std::string name = decoder.filename();
    const size_t at = name.rfind("decoder");
    const fs::path path =
        decoder.parent_path() / (at == std::string::npos ? "encoder.safetensors" : name.replace(at, 2, "en"));
    if (!fs::exists(path))
      throw InputError("{} is missing, and the fitted latent domain needs it. Add it, or use the normal domain",
                       path.string());
    const WeightFile file(path);
    encoder_ = file.model(
        taesd_encoder(canvas(settings, 3), decoder_.graph().nodes().front().shape[0], file.has("11.pool.0.weight")));
    files.push_back(path);
  }

  bool untrained_;
  Model decoder_;
  std::optional<Model> encoder_;
};

class Small : public Generator {
 public:
  explicit Small(const GeneratorSettings& settings)
      : settings_(settings), image_(canvas(settings, settings.image[0])), encoder_(half(true)), decoder_(half(false)) {}

  int64_t latent_width() const override { return count_of(encoder_.graph().nodes().back().shape); }

  Tensors fit(const View& public_data, const Stream& stream) const override {
    Graph both = encoder_.graph();
    add_small_decoder(both, image_[0]);
    const Model model = untrained_model(both, settings_.seed);
    Tensors memory;
    Optimizer optimizer(model, {.rate = 0.003, .optimizer = OptimizerKind::kAdam}, memory);
    const std::unique_ptr<Pass> pass = model.begin(optimizer.phase(stream));
    Stream draws = stream.fork("train");
    std::vector<int64_t> positions(kBatch);
    for (int64_t step = 0; step < settings_.small_steps; ++step) {
      check_stop();
      for (int64_t& position : positions) position = draws.below(public_data.size());
      const Tensor batch = pictures(public_data, positions, image_);
      optimizer.step(pass->backward((pass->forward(batch).logits - batch).square().mean()));
    }
    Tensors fitted = model.named_tensors();
    if (settings_.fitted) fitted["latents"] = encoded(trained(encoder_, fitted), public_data, stream);
    return fitted;
  }

  Tensor images(const Tensor& latents, const Tensors& fitted) const override {
    return settings_.untrained ? with_natural_contrast(in_batches(decoder_, latents))
                               : in_batches(trained(decoder_, fitted), latents);
  }

 private:
  Model half(bool encoder) const {
    Graph graph("the small generator", encoder ? image_ : encoder_.graph().nodes().back().shape);
    if (encoder) add_small_encoder(graph);
    if (!encoder) add_small_decoder(graph, image_[0]);
    return untrained_model(graph, settings_.seed);
  }

  static Model trained(const Model& model, const Tensors& fitted) {
    Tensors own = model.named_tensors();
    for (auto& [name, tensor] : own) tensor = fitted.at(name);
    return model.with(own);
  }

  GeneratorSettings settings_;
  Shape image_;
  Model encoder_;
  Model decoder_;
};

// The one file in a folder with "decoder" in its name, or else its one safetensors file.
fs::path decoder_within(const fs::path& folder) {
  std::set<std::string> all;
  std::set<std::string> decoders;
  for (const fs::directory_entry& found : fs::directory_iterator(folder)) {
    const fs::path& entry = found.path();
    const std::string name = entry.filename();
    if (entry.extension() != ".safetensors" || name.starts_with('.')) continue;
    all.insert(name);
    if (name.find("decoder") != std::string::npos) decoders.insert(name);
  }
  const std::set<std::string>& choices = decoders.empty() ? all : decoders;
  if (choices.empty()) throw InputError("{} holds no .safetensors file", folder.string());
  if (choices.size() > 1)
    throw InputError("{} holds {}; name one of them", folder.string(), fmt::join(choices, " and "));
  return folder / *choices.begin();
}

}  // namespace

std::shared_ptr<Generator> small_generator(const GeneratorSettings& settings) {
  return std::make_shared<Small>(settings);
}

std::shared_ptr<Generator> hub_taesd(const GeneratorSettings& settings) {
  if (settings.fitted) hub_weights("madebyollin/taesd", "taesd_encoder.safetensors");
  return stored_generator(hub_weights("madebyollin/taesd", "taesd_decoder.safetensors"), settings);
}

std::shared_ptr<Generator> stored_generator(const std::string& path, const GeneratorSettings& settings) {
  std::error_code unreadable;
  return std::make_shared<Stored>(fs::is_directory(path, unreadable) ? decoder_within(path) : fs::path(path), settings);
}

}  // namespace medley
