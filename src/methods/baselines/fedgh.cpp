// FedGH, as HtFLlib has it: clients upload the mean features of each class they hold, and the server trains the
// shared head on them.
#include "methods/parts/shared_head.h"
#include "methods/table.h"
#include "train/prototypes.h"

namespace medley {
namespace {

const Option<double> kServerRate{"method.fedgh.server_rate", 0.01, "The head's learning rate, on the mean loss.",
                                 at_least(0)};
const Option<int64_t> kServerBatch{"method.fedgh.server_batch", 10, "Prototypes in one of the server's steps.",
                                   at_least(1)};
const Option<int64_t> kServerEpochs{"method.fedgh.server_epochs", 1, "The server's passes over a round's uploads.",
                                    between(1, 1e4)};

Protocol protocol(const Setup& setup) {
  const Extent held = up_to(setup.classes);
  return shared_head_protocol(
      setup, {prototypes("features", {held, setup.features}), labels("labels", DType::kInt64, {held})});
}

std::unique_ptr<Server> server(const Setup& setup) {
  return std::make_unique<SharedHeadServer>(setup, HeadTraining{.rate = setup.config[kServerRate],
                                                                .batch = setup.config[kServerBatch],
                                                                .epochs = setup.config[kServerEpochs],
                                                                .step = HeadStep::kMean});
}

class FedGhClient : public SharedHeadClient {
  Message pairs(const Context& context) const override {
    const ClassMeans means = class_means(context.model(), context.data());
    const Tensor held = means.held().nonzero().flatten();
    return {{"features", means.means().index_select(0, held)}, {"labels", held}};
  }
};

}  // namespace

Method fedgh_method() {
  return {.name = "fedgh",
          .summary = "Trains a shared head on each client's class prototypes",
          .options = {&kServerRate, &kServerBatch, &kServerEpochs},
          .protocol = protocol,
          .server = server,
          .client = make<FedGhClient>};
}

}  // namespace medley
