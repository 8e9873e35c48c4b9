// FedKD's compression: a network's weight matrices as truncated singular value decompositions.
#pragma once

#include <optional>

#include "medley/graph.h"
#include "medley/message.h"

namespace medley {

/// Matrices [..., rows, columns] as left [..., rows, rank] times right [..., rank, columns]. The singular values are
/// part of one of the two.
struct Factors {
  Tensor left;
  Tensor right;

  int64_t rank() const { return left.size(-1); }
};

/// The least rank at which the squares of the singular values, summed over all the matrices, pass `energy` times their
/// total, or the full rank if none does. The matrices must be finite.
Factors truncated(const Tensor& matrices, double energy);

/// The fields "ranks", with an entry for each of the graph's tensors, and "values", which holds them one after another:
/// as two factors, or whole where the rank is given as 0.
Schema low_rank_schema(const Graph& graph);

/// A tensor's last two sides are its matrices. It is sent whole unless its factors are smaller.
Message compress(const Graph& graph, const Tensors& tensors, double energy);

/// Nothing if the ranks do not fit the graph or the values, or if the products are not finite.
std::optional<Tensors> decompress(const Graph& graph, const Message& message);

}  // namespace medley
