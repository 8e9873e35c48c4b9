// Ways from feature vectors [n, features] back to images [n, channels, height, width], with values from 0 to 255.
#pragma once

#include "train/batches.h"

namespace medley::audit {

/// Deep Image Prior (Ulyanov et al., 2018): for each target, trains a small network from noise to an image whose
/// features under `model` are the target's. The distance is whitened by the spread of the `known` images' features,
/// without which a few directions would take all the steps. It starts from their mean, which then stays wherever the
/// features say nothing.
Tensor invert_by_prior(const Model& model, const Scaling& scaling, const View& known, const Tensor& targets,
                       int64_t steps, const Stream& stream);

/// Learns a decoder from the features of `known` images back to them, and applies it.
Tensor invert_by_decoder(const Model& model, const View& known, const Tensor& targets, int64_t steps,
                         const Stream& stream);

/// The images of a view, on that scale.
Tensor pixels_of(const View& data);

}  // namespace medley::audit
