// RHFL: clients train on the symmetric cross-entropy, which tolerates wrong labels, and a teacher counts for more the
// faster that loss is falling on its own data.
#include "methods/parts/distillation.h"
#include "methods/table.h"

namespace medley {
namespace {

using namespace distillation;

constexpr const char* kAssess = "assess";

const MutualOptions kOptions("rhfl");

void resolve(Config& config) {
  set_defaults(config);
  config.set_default(options::kObjective, "symmetric");
}

Protocol protocol(const Setup& setup) {
  Protocol steps = mutual_protocol(setup, kOptions);
  steps.steps.insert(steps.steps.begin(), {.name = kAssess, .up = individual({metrics("loss", {})})});
  return steps;
}

class RhflServer : public Server {
 public:
  explicit RhflServer(const Setup& setup) : setup_(setup), losses_(zeros({setup.clients}, DType::kFloat64) - 1) {}

  void round(Round& round) override {
    std::map<int, double> progress;  // of the clients that have been assessed before
    for (const auto& [client, reply] : round.gather(kAssess, round.cohort(), Message{})) {
      const auto before = losses_[client].item<double>();
      const auto now = reply["loss"].item<double>();
      if (before >= 0) progress[client] = (before - now) / std::max(now, 1e-12);
      losses_[client] = now;
    }
    collaborate(round, setup_, kOptions, [&](const std::vector<Reply>& replies, int64_t /*batch*/) {
      const Tensor gains = zeros({std::ssize(replies)}, DType::kFloat64);
      if (progress.empty()) return from_all_others(gains + 1 / static_cast<double>(replies.size() - 1));
      for (int64_t i = 0; i < gains.size(0); ++i) gains[i] = progress[replies[i].client];
      // The authors divide by the plain sum, which turns the weights over when it is negative.
      return from_all_others((0.5 * gains / (gains.abs().sum() + 1e-12)).softmax(0));
    });
    round.send(kTrain, round.cohort(), Message{});
  }

  void state(State& state) override { state("losses", losses_); }

 private:
  const Setup& setup_;
  Tensor losses_;  // −1 until a client has been assessed
};

class RhflClient : public MutualClient {
 public:
  explicit RhflClient(const Setup& setup) : MutualClient(setup, kOptions) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (step != kAssess) return MutualClient::handle(step, down, context);
    if (!context.can_train()) return {};
    double sum = 0;
    for_each_output(context.model(), context.data(), [&](const Output& output, const Tensor& labels) {
      const Tensor loss = total_of(objective_terms(output, {.labels = labels}, {.objective = Objective::kSymmetric}));
      sum += static_cast<double>(labels.size(0)) * loss.item<double>();
    });
    return {{"loss", scalar_of(sum / static_cast<double>(context.data().size()))}};
  }
};

}  // namespace

Method rhfl_method() {
  return {.name = "rhfl",
          .summary = "Trains on a loss that tolerates wrong labels, and distils from peers by their progress",
          .options = {&kOptions.every_batch, &kOptions.weight},
          .resolve = resolve,
          .protocol = protocol,
          .server = make<RhflServer>,
          .client = make<RhflClient>,
          .any_width = true};
}

}  // namespace medley
