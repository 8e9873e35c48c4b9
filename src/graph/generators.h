// The networks of the built-in generators. None has a head: the last node is the output.
#pragma once

#include "medley/graph.h"

namespace medley {

/// Each side of a TAESD latent, or of the small autoencoder's, stands for this many pixels.
inline constexpr int64_t kPixelsALatent = 8;

/// The TAESD family, with its tensors' names. `pooled` is for the members whose innermost blocks have a pool branch.
Graph taesd_decoder(const Shape& latent, bool pooled);
Graph taesd_encoder(const Shape& image, int64_t latent_channels, bool pooled);

/// Linear layers named 0, 2, 4 and so on, with ReLU between them and tanh at the end. `widths` begins with the
/// latent's.
Graph mlp_generator(const std::vector<int64_t>& widths);

/// The halves of the small autoencoder. They may be added to one graph, to train them together.
void add_small_encoder(Graph& graph);
void add_small_decoder(Graph& graph, int64_t channels);

}  // namespace medley
