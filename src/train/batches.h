#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "model/model.h"

namespace medley {

struct Batch {
  Tensor inputs;         ///< float32 [n, ...]
  Tensor labels;         ///< int64 [n]
  Tensor class_weights;  ///< float32 [classes] in the cross-entropy, if they are not all 1.
};

/// Memory for `n` inputs of this data, not initialised.
Array room_for(const View& data, int64_t n);
Tensor labels_at(const View& data, std::span<const int64_t> positions);
Batch read_batch(const View& data, std::span<const int64_t> positions);

/// The sizes of an epoch's batches. A last batch of one joins its neighbour, because batch norm fails on it, and
/// the only batch is never dropped.
std::vector<int64_t> batch_sizes(int64_t samples, int64_t batch, bool drop_last);

/// Runs a model in evaluation mode over all of `data`, in order and in large batches.
void for_each_output(const Model& model, const View& data,
                     const std::function<void(const Output& output, const Tensor& labels)>& visit);

/// Does the same, and keeps its pass for the next call with the same weights. No weights that it has run may change
/// while it exists.
class Inference {
 public:
  void for_each_output(const Model& model, const View& data,
                       const std::function<void(const Output& output, const Tensor& labels)>& visit);

 private:
  std::optional<Model> model_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace medley
