// The fixed map of Commons for each kind of data. It follows from the seed and the config, and from no site's rows.
#pragma once

#include "methods/internals.h"

namespace medley::commons {

/// Records the width that it chose, and the file of a backbone.
std::shared_ptr<const FeatureMap> configured_feature_map(Setup& setup, int64_t memory);

/// A graph under construction, with its weights.
struct FixedNetwork {
  Graph graph;
  Tensors weights;

  /// Adds weight · x + bias for each channel, or for each entry of a vector.
  void add_affine(const std::string& name, const Tensor& weight, const Tensor& bias);
  /// Adds layers that undo data.mean and data.std, so that pixels are from 0 to 1 less `centre`. Images whose sides are
  /// at least twice `side` are averaged down towards it.
  void add_pixels(const Config& config, double centre, int64_t side);
  /// On the cpu executor, if that can run it, whichever the clients' networks need.
  Model model() const;
};

/// Square pictures of discs that cover each other, with radii from a power law, and values from −½ to ½. They have the
/// edges that photographs have.
Tensor dead_leaves(int64_t count, const Shape& image, int leaves, Stream stream);
/// Random filters on patches, of about this width.
FixedNetwork image_features(const Setup& setup, int64_t width);
/// The network of method.commons.backbone, with its own input size and normalisation.
FixedNetwork backbone_features(Setup& setup);

}  // namespace medley::commons
