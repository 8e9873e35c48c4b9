// Each client trains alone. This is the floor that every method should be compared with.
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kOwnHead = "own_head";

Protocol protocol(const Setup& /*setup*/) {
  return {.steps = {{.name = kTrain, .losses = {kCrossEntropy}}}, .predictors = {kOwnHead}};
}

class LocalServer : public Server {
 public:
  void round(Round& round) override { round.send(kTrain, round.cohort(), Message{}); }
};

class LocalClient : public Client {
 public:
  Message handle(const std::string& /*step*/, const Message& /*down*/, Context& context) override {
    context.train();
    return {};
  }

  std::vector<Predictor> predictors(const Message& /*down*/, const Model& model) const override {
    return {{.name = kOwnHead, .model = model}};
  }
};

}  // namespace

Method local_method() {
  return {.name = "local",
          .summary = "Each client trains alone; only metrics are sent",
          .protocol = protocol,
          .server = make<LocalServer>,
          .client = make<LocalClient>,
          .any_width = true,
          .any_head = true,
          .any_task = true,
          .private_epochs = configured_epochs};
}

}  // namespace medley
