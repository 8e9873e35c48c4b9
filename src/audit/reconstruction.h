// Rebuilding a client's images from a representation, a prototype and an entangled representation.
#pragma once

#include <array>

#include "audit/audited_client.h"

namespace medley::audit {

inline constexpr std::array kTargets{"representation", "prototype", "entangled"};
/// The attacks, and then the controls.
inline constexpr std::array kGuesses{"deep_image_prior", "decoder", "grey", "mean_image"};

/// A guess against the images behind its target, on the scale of 0 to 255. PSNR is taken image by image.
struct Likeness {
  double psnr = 0;  ///< The mean.
  double mse = 0;
  double best_psnr = 0;

  /// `guess` is one image, and `truths` several.
  static Likeness of(const Tensor& guess, const Tensor& truths);
};

struct Reconstruction {
  size_t target;  ///< Of kTargets.
  std::array<Likeness, kGuesses.size()> likeness;
  /// The true image that is nearest to the first attack's, and then each attack's.
  std::array<Image, 3> pictures;
};

/// `each` reconstructions of every kind of target. `known` are the observer's own images.
std::vector<Reconstruction> reconstruct(const Setup& setup, const AuditedClient& subject, const View& known,
                                        int64_t each, int64_t steps);

}  // namespace medley::audit
