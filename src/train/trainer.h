#pragma once

#include <optional>

#include "train/optimizer.h"

namespace medley {

/// One network through one phase of training: its pass, its optimiser, and the step that joins them. It changes the
/// weights in place, and has finished doing so when it is destroyed.
class Trainer {
 public:
  /// Dropout draws from a fork of `stream`. With `clip`, the norm of the whole gradient is held to that.
  /// To go on from an earlier one, give its memory() and the number of its steps.
  Trainer(const Model& model, const TrainSettings& settings, const Stream& stream, std::optional<double> clip = {},
          Tensors memory = {}, int64_t steps = 0);
  /// The same in a phase of the caller's, or with none for a network that autograd runs through Model::apply.
  Trainer(const Model& model, const TrainSettings& settings, const std::optional<Phase>& phase,
          std::optional<double> clip);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  Output forward(const Tensor& inputs);
  /// Steps down a loss that was computed from the last outputs, plus `more` gradients if there are any.
  void descend(const Tensor& loss, const std::function<std::vector<Tensor>()>& more = {});
  /// The second half of that, once loss.backward() has run, as it does once for several networks under one loss.
  void descend();
  /// That of the optimiser.
  const Tensors& memory() const { return memory_; }

 private:
  void step(const std::vector<Tensor>& gradients);

  Model model_;
  Tensors memory_;
  Optimizer optimizer_;
  std::optional<double> clip_;
  std::unique_ptr<Pass> pass_;  // Without one, autograd leaves the gradients in `leaves_`.
  std::vector<Tensor> leaves_;
};

/// Aliases of a model's tensors for Model::apply. Those that are trained take part in autograd.
std::vector<Tensor> leaves_of(const Model& model);

}  // namespace medley
