#pragma once

#include "medley/training.h"

namespace medley {

/// The sum of samples' gradients, each shortened to a length of at most `clip`, at a model's weights as they are.
///
/// A network ends in layers on vectors, which hold most of its weights. There a sample's gradient is an outer product,
/// so its length is known without forming it (Goodfellow, 2015). The layers before those run a sample at a time.
class ClippedGradients {
 public:
  /// The model has no batch norm, and must not change while this exists. Dropout draws from `stream`.
  ClippedGradients(const Model& model, const TrainSettings& settings, double clip, const Stream& stream);

  /// Adds each sample's gradient, times its weight once it is shortened. One that is not finite adds nothing.
  void add(const Batch& batch, const Tensor& weights);
  /// One for each of the model's tensors, and undefined for those that do not learn.
  const std::vector<Tensor>& sums() const { return sums_; }

 private:
  // What a linear layer at the end took in, and the gradient at what it gave out.
  struct Factors {
    const Node* node;
    Tensor inputs;
    Tensor outputs;
  };

  Tensor body_features(const Tensor& inputs);
  std::vector<Factors> run_end(const Tensor& features, const Batch& batch);
  Tensor add_body(const Tensor& inputs, const Tensor& slopes, const Tensor& squares, const Tensor& weights);
  bool learns(const Node& node, size_t which) const;

  Model model_;
  TrainSettings settings_;
  double clip_;
  Stream stream_;
  int last_of_body_;
  bool one_by_one_ = false;
  std::unique_ptr<Pass> forward_;   // through the body, unless it has no layers
  std::unique_ptr<Pass> learning_;  // the same, if any of them learns
  std::vector<Model> end_;          // one for each later layer
  std::vector<Tensor> sums_;
  int64_t batches_ = 0;
};

}  // namespace medley
