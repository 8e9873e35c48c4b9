// LG-FedAvg, as HtFLlib has it: each client keeps its extractor, and the heads are averaged by sample count.
#include "methods/baselines/lg_fedavg.h"

#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kSamples = "samples";

class LgFedAvgClient : public Client {
 public:
  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(down.fields());
    context.train();
    return AveragedHeadServer::upload(context);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return head_predictors(down, model);
  }
};

}  // namespace

Protocol AveragedHeadServer::protocol(const Setup& setup, Schema more, const Names& losses) {
  const Schema head = head_schema(setup);
  more.insert(more.begin(), head.begin(), head.end());
  Schema up = head;
  up.push_back(counts(kSamples, {}));
  return {.steps = {{.name = kTrain, .down = std::move(more), .up = summed(up, kSamples), .losses = losses}},
          .for_evaluation = head,
          .predictors = head_predictor_names()};
}

Message AveragedHeadServer::upload(const Context& context) {
  Tensors fields = head_among(context.model().named_tensors());
  fields[kSamples] = scalar_of(context.samples());
  return Message(fields);
}

bool AveragedHeadServer::average(Round& round, Tensors more) {
  more.insert(head_.begin(), head_.end());
  const Sums sums = round.sum(kTrain, round.cohort(), Message(std::move(more)));
  if (sums.clients == 0) return false;
  for (auto& [name, tensor] : head_) tensor = sums.mean(name);
  return true;
}

Method lg_fedavg_method() {
  return {.name = "lg-fedavg",
          .summary = "Averages the heads, and keeps each extractor private",
          .protocol = [](const Setup& s) { return AveragedHeadServer::protocol(s, {}, {kCrossEntropy}); },
          .server = make<AveragedHeadServer>,
          .client = make<LgFedAvgClient>,
          .private_epochs = configured_epochs};
}

}  // namespace medley
