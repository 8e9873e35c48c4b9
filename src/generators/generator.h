// Frozen image generators, as FedKTL's server uses them. docs/generators.md describes each.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "medley/random.h"
#include "model/tensor.h"

namespace medley {

/// Its own weights never change. What it learns from the public set is kept by the caller, and passed back as `fitted`.
class Generator {
 public:
  virtual ~Generator() = default;

  virtual int64_t latent_width() const = 0;
  /// Runs once, before the other two. It may return nothing.
  virtual Tensors fit(const View& /*public_data*/, const Stream& /*stream*/) const { return {}; }
  /// [n, latent_width] draws from its latent domain. By default, the fitted "latents" or else standard normal ones.
  virtual Tensor sample(int64_t n, Stream& stream, const Tensors& fitted) const;
  /// [n, 1 or 3, height, width] images of any size, from about 0 to 1.
  virtual Tensor images(const Tensor& latents, const Tensors& fitted) const = 0;

  /// The files that it was read from.
  std::vector<std::string> files;
};

struct GeneratorSettings {
  Shape image;              ///< The clients'. A generator that can, makes images of about this size.
  bool fitted = false;      ///< Whether the latent domain is that of encoded public images.
  bool untrained = false;   ///< The control: the decoder gets random weights.
  int64_t small_steps = 0;  ///< Of the small generator's training.
  int64_t seed = 0;
};

// Whatever is wrong with a file or a download is an InputError.

/// An autoencoder that fit() trains on the public set.
std::shared_ptr<Generator> small_generator(const GeneratorSettings& settings);
/// TAESD from the model hub.
std::shared_ptr<Generator> hub_taesd(const GeneratorSettings& settings);
/// A member of the TAESD family or an MLP, from a safetensors file or a folder with one decoder.
std::shared_ptr<Generator> stored_generator(const std::string& path, const GeneratorSettings& settings);
/// An AOTInductor package from bridge/export_generator.py. Loading it runs its code.
std::shared_ptr<Generator> exported_generator(const std::string& path);

/// Standard normal values.
Tensor normal_draws(const Shape& shape, Stream& stream);

/// One of a generator's images on the scale of pixels: clipped, resized until it covers `shape`, cropped to the centre,
/// and with its channels averaged or repeated.
Image fitted_to(const Tensor& image, const Shape& shape);

}  // namespace medley
