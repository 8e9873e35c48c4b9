#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "data/dataset.h"
#include "medley/training.h"
#include "model/tensor.h"

namespace medley {

/// Memory for `n` inputs of this data, not initialised.
Array room_for(const View& data, int64_t n);
/// A batch of these inputs, with the targets of the samples at `positions`.
Batch batch_of(const Array& inputs, const View& data, std::span<const int64_t> positions);
Batch read_batch(const View& data, std::span<const int64_t> positions);

/// The sizes of an epoch's batches. A last batch of one joins its neighbour, because batch norm fails on it, and
/// the only batch is never dropped.
std::vector<int64_t> batch_sizes(int64_t samples, int64_t batch, bool drop_last);

/// Does what for_each_output() does, and keeps its pass for the next call with the same weights. No weights that it has
/// run may change while it exists.
class Inference {
 public:
  void for_each_output(const Model& model, const View& data,
                       const std::function<void(const Output& output, const Tensor& labels)>& visit);

 private:
  std::optional<Model> model_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace medley
