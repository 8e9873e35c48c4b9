#include "runtime/presets.h"

namespace medley {

const std::vector<Preset>& presets() {
  static const std::vector<Preset> all{
      {.name = "fedre-paper",
       .summary = "FedRE's published setting for CIFAR-100 with one architecture",
       .toml = R"(rounds = 100
split.clients = 10
split.alpha = 0.1
model.group = "cnn4"
train.batch = 32
train.rate = 0.01
method.name = "fedre"
method.fedre.server_step = "sum"
method.fedre.server_rate = 0.01
)"},
      {.name = "htfllib",
       .summary = "HtFLlib's training loop, for comparing with its figures",
       .toml = R"(model.common_start = true
train.batch = 10
train.rate = 0.01
train.shuffle = false
train.drop_last = true
)"},
  };
  return all;
}

}  // namespace medley
