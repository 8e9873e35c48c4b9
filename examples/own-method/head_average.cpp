// A method of one's own, added to the whole command line: clients keep their extractors, and the server moves a shared
// head towards the mean of theirs. docs/adding-a-method.md explains each part.
#include <medley/medley.h>

namespace {

using namespace medley;

const Option<double> kPace{"method.head-average.pace", 1.0, "How far the head moves towards the mean.", between(0, 1)};

Protocol protocol(const Setup& s) {
  const Schema head{weights(Graph::kHeadWeight, {s.classes, s.features}), weights(Graph::kHeadBias, {s.classes})};
  return {.steps = {{.name = "train", .down = head, .up = summed(head), .losses = {kCrossEntropy}}},
          .for_evaluation = head,
          .predictors = {"shared_head"}};
}

class AveragingServer : public Server {
 public:
  explicit AveragingServer(const Setup& setup) : head_(setup.initial_head(0)), pace_(setup.config[kPace]) {}

  void round(Round& round) override {
    const Sums sums = round.sum("train", round.cohort(), Message(head_));
    if (sums.clients == 0) return;
    for (auto& [name, tensor] : head_) tensor = tensor.lerp((sums.total[name] / sums.clients).to(at::kFloat), pace_);
  }

  void state(State& state) override { state("head", head_); }
  Message for_evaluation() const override { return Message(head_); }

 private:
  Tensors head_;
  double pace_;
};

class AveragingClient : public Client {
 public:
  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.model().load(down.fields());
    context.train();
    const Tensors own = context.model().named_tensors();
    return {{Graph::kHeadWeight, own.at(Graph::kHeadWeight)}, {Graph::kHeadBias, own.at(Graph::kHeadBias)}};
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = "shared_head", .model = model.with(down.fields())}};
  }
};

}  // namespace

int main(int argc, char** argv) {
  return medley::main(argc, argv,
                      {{.name = "head-average",
                        .summary = "Averages the heads and keeps the extractors private",
                        .options = {&kPace},
                        .protocol = protocol,
                        .server = make<AveragingServer>,
                        .client = make<AveragingClient>}});
}
