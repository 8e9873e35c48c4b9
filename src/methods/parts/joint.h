// Local training of several networks under one loss.
#pragma once

#include <list>

#include "methods/internals.h"
#include "train/trainer.h"

namespace medley {

/// A lone linear layer, whose tensors are NAME.weight and NAME.bias.
Model linear_layer(const std::string& name, int64_t inputs, const layer::Linear& linear, const Stream& stream);

/// The outputs for the original view of a batch, which is the first.
Output original_view(const Output& output, const Batch& batch);

/// One phase of a client's training, in which each step updates all the networks that have been added. It changes their
/// weights in place, and has finished doing so when it is destroyed.
class JointTraining {
 public:
  /// Runs a network on a batch.
  using Forward = std::function<Output(const Tensor& inputs)>;

  /// How one network differs from the config's way of training.
  struct Overrides {
    std::optional<double> rate;
    std::optional<double> clip;  ///< The most that the norm of its whole gradient may be.
    int end_node = std::numeric_limits<int>::max();
  };

  explicit JointTraining(Context& context);

  const TrainSettings& settings() const { return settings_; }

  /// Adds a network that reads samples. It must run exactly once in each step.
  Forward add(const Model& model, const Overrides& overrides);
  /// Adds a small one that reads other networks' outputs, and passes gradients back to them. It may run many times.
  Forward add_downstream(const Model& model, const Overrides& overrides);

  /// Trains on `data` and reports the terms. `terms_of` gets batches from read_views(), and runs the networks.
  void run(const View& data, const std::function<std::vector<Term>(const Batch&)>& terms_of);

 private:
  TrainSettings settings_for(const Overrides& overrides) const;

  Context& context_;
  TrainSettings settings_;
  std::list<Trainer> trainers_;
};

}  // namespace medley
