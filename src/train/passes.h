// The calls on a pass in training, each counted under its own activity in a profile.
#pragma once

#include "core/threads/profile.h"
#include "medley/model.h"

namespace medley {

inline std::unique_ptr<Pass> timed_begin(const Model& model, const Phase& phase) {
  const profile::Scope scope(profile::Activity::kPlanning);
  return model.begin(phase);
}

inline Output timed_forward(Pass& pass, const Tensor& inputs) {
  const profile::Scope scope(profile::Activity::kForward);
  return pass.forward(inputs);
}

inline std::vector<Tensor> timed_backward(Pass& pass, const Tensor& loss) {
  const profile::Scope scope(profile::Activity::kBackward);
  return pass.backward(loss);
}

}  // namespace medley
