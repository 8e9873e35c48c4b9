// Predicting on the public set, and learning from it.
#pragma once

#include <functional>

#include "train/batches.h"
#include "train/optimizer.h"

namespace medley {

/// One shuffled pass over the public set. Parties that make it from the same stream see the same inputs.
class PublicPass {
 public:
  PublicPass(const View& data, const TrainSettings& settings, const Stream& stream, bool augment);

  int64_t batches() const { return std::ssize(starts_) - 1; }
  /// How many samples come before a batch, which may be the one past the last.
  int64_t start(int64_t batch) const { return starts_[batch]; }
  int64_t size(int64_t batch) const { return start(batch + 1) - start(batch); }
  /// The places of a batch's samples in the public set.
  Tensor positions(int64_t batch) const;
  /// A batch, with each image put through `change` after its augmentation, if that is given.
  Tensor inputs(int64_t batch, const std::function<Image(const Image&)>& change = {}) const;

 private:
  std::span<const int64_t> span_of(int64_t batch) const { return std::span(order_).subspan(start(batch), size(batch)); }

  const View& data_;
  Stream stream_;
  bool augment_;
  std::vector<int64_t> order_;
  std::vector<int64_t> starts_;
};

/// A model at work on public batches. Batch norm uses each batch's own statistics, and the running ones, which describe
/// the client's data, stay as they are.
class Student {
 public:
  /// One that only predicts.
  Student(const Model& model, const Stream& stream);
  /// One that learns, with the optimiser's `memory`.
  Student(const Model& model, const TrainSettings& settings, Tensors& memory, const Stream& stream);

  Tensor logits(const Tensor& inputs);
  /// Takes a step on weight · loss(logits), and returns that loss in float64.
  Tensor learn(const Tensor& inputs, double weight, const std::function<Tensor(const Tensor& logits)>& loss);

 private:
  std::unique_ptr<Optimizer> optimizer_;
  std::unique_ptr<Pass> pass_;
};

/// A model's logits for all of `data`, in evaluation mode.
Tensor logits_for(const Model& model, const View& data);

/// One unaugmented pass in which a model learns from `targets`, which has a row for each public sample. Returns the
/// mean of loss(logits, targets) over the batches.
double fit_public(const Model& model, const View& data, const Tensor& targets, const TrainSettings& settings,
                  const Stream& stream, double weight,
                  const std::function<Tensor(const Tensor& logits, const Tensor& targets)>& loss);

}  // namespace medley
