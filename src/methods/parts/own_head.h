#pragma once

#include "methods/internals.h"

namespace medley {

/// A client that predicts with its own model alone, whatever it exchanges.
class OwnHeadClient : public Client {
 public:
  static constexpr const char* kOwnHead = "own_head";

  std::vector<Predictor> predictors(const Message& /*down*/, const Model& model) const final {
    return {{.name = kOwnHead, .model = model}};
  }
};

}  // namespace medley
