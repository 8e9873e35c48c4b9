#pragma once

#include <string>

#include "model/tensor.h"

namespace medley {

/// Visits what a party must remember between steps. One `state()` function, such as `s("head", head_)("seen", seen_)`,
/// serves for saving, restoring and the digest. Whatever it does not list may be lost at any step.
class State {
 public:
  static State saving() { return {false, {}}; }
  static State restoring(Arrays saved) { return {true, std::move(saved)}; }

  /// A tensor may change its shape from step to step, and may be undefined.
  State& operator()(const std::string& name, Tensor& member);
  State& operator()(const std::string& name, Tensors& members);

  /// What has been listed. It shares memory with the members.
  const Arrays& arrays() const { return arrays_; }

 private:
  State(bool restoring, Arrays arrays) : restoring_(restoring), arrays_(std::move(arrays)) {}

  bool restoring_;
  Arrays arrays_;
};

}  // namespace medley
