// FedRE's entanglement, apart from the protocol, for whatever needs to form or study an upload.
#pragma once

#include <functional>
#include <vector>

#include "methods/internals.h"

namespace medley::fedre {

/// Random select, vanilla average and random average, over representations (R) or prototypes (P).
enum class Mechanism : uint8_t { kRsr, kVar, kRar, kRsp, kVap, kRap };

enum class Distribution : uint8_t { kUniform, kGaussian, kLaplace };

/// One non-negative draw u.
double draw(Distribution distribution, Stream& stream);

/// The weights w ≥ 0 with Σ w = 1 that a mechanism gives to samples with these labels. The averaging mechanisms take
/// their u from `next_draw`, for each sample or for each held class in order. The selecting ones use `stream`.
std::vector<double> weights_of(Mechanism mechanism, const std::vector<int64_t>& labels,
                               const std::function<double()>& next_draw, Stream& stream);

/// The weights that a run gives, drawn from `fresh`, or from `fixed` if the config does not draw anew in each round.
std::vector<double> configured_weights(const Config& config, const std::vector<int64_t>& labels, const Stream& fresh,
                                       const Stream& fixed);
Mechanism configured_mechanism(const Config& config);

/// Accumulates r̃ = Σ wᵢ·rᵢ and ỹ = Σ wᵢ·onehot(yᵢ) over batches that come in the order of the weights.
class Entangler {
 public:
  Entangler(const std::vector<double>& weights, int64_t classes, int64_t features);

  void add(const Tensor& features, const Tensor& labels);
  /// float32 [1, features].
  Tensor representation() const { return representation_.to(at::kFloat).unsqueeze(0); }
  /// float32 [1, classes].
  Tensor soft_label() const { return soft_label_.to(at::kFloat).unsqueeze(0); }

 private:
  Tensor weights_;
  Tensor representation_;
  Tensor soft_label_;
  int64_t seen_ = 0;
};

/// The fields of one entangled pair.
Schema pair_schema(const Setup& setup);
/// That pair for a client's training samples, under these weights.
Message entangled_pair(const Context& context, const std::vector<double>& weights);

}  // namespace medley::fedre
