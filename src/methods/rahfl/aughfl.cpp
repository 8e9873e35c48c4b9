// AugHFL: clients train with AugMix, and on each corrupted public batch a teacher counts for more the less its
// predictions change under AugMix. The authors' code clamps log-probabilities, which zeroes the gradient; this does
// not.
#include <ATen/ops/stack.h>

#include "data/scenario/scenario_options.h"
#include "image/views.h"
#include "medley/errors.h"
#include "methods/parts/distillation.h"
#include "methods/table.h"
#include "train/losses.h"

namespace medley {
namespace {

using namespace distillation;

constexpr const char* kInconsistency = "inconsistency";

const MutualOptions kOptions("aughfl");

void resolve(Config& config) {
  set_defaults(config);
  config.set_default(options::kObjective, "robust");
  config.set_default(options::kContrast, "none");
  config.set_default(options::kPublicCorruptionRate, 1.0);
}

Protocol protocol(const Setup& setup) {
  Protocol steps = mutual_protocol(setup, kOptions);
  if (!setup.images) throw InputError("aughfl augments public images, and this data is not images. Use hfl or fedmd");
  steps.steps.front().up.schema.push_back(metrics(kInconsistency, {batches_an_exchange(setup, kOptions)}));
  return steps;
}

class AugHflServer : public Server {
 public:
  explicit AugHflServer(const Setup& setup) : setup_(setup) {}

  void round(Round& round) override {
    collaborate(round, setup_, kOptions, [](const std::vector<Reply>& replies, int64_t batch) {
      std::vector<Tensor> inconsistencies(replies.size());
      std::ranges::transform(replies, inconsistencies.begin(),
                             [&](const Reply& reply) { return reply.message[kInconsistency][batch]; });
      const Tensor reliability = 1 / (at::stack(inconsistencies).clamp_min(0) + 1e-7);
      return from_all_others(reliability / reliability.sum());
    });
    round.send(kTrain, round.cohort(), Message{});
  }

 private:
  const Setup& setup_;
};

class AugHflClient : public MutualClient {
 public:
  explicit AugHflClient(const Setup& setup) : MutualClient(setup, kOptions) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    Message up = MutualClient::handle(step, down, context);
    if (up.fields().empty()) return up;
    return {{"probabilities", up["probabilities"]},
            {kInconsistency, inconsistencies(up["probabilities"], down, context)}};
  }

 private:
  // For each batch, KL(p ‖ p₁) + KL(p ‖ p₂) over two AugMix draws of this client's own.
  Tensor inconsistencies(const Tensor& probabilities, const Message& down, const Context& context) const {
    const PublicPass pass = public_pass(context);
    Stream stream = context.stream("augmix");
    Student student(context.model(), context.stream("dropout"));
    std::vector<double> sums;
    int64_t row = 0;
    for (const int64_t batch : batches_in(down)) {
      const SoftTargets own =
          SoftTargets::from(probabilities.narrow(0, row, pass.size(batch)).unsqueeze(0), zeros({1, 1}) + 1);
      row += pass.size(batch);
      double& sum = sums.emplace_back();
      for (int draw = 0; draw < 2; ++draw) {
        const Tensor inputs = pass.inputs(batch, [&](const Image& image) { return augmix(image, stream); });
        sum += own.loss(student.logits(inputs)).item<double>();
      }
    }
    return tensor_of(sums);
  }
};

}  // namespace

Method aughfl_method() {
  return {.name = "aughfl",
          .summary = "Trains with AugMix, and distils from peers by how steady they are on corrupted public data",
          .options = {&kOptions.every_batch, &kOptions.weight},
          .resolve = resolve,
          .protocol = protocol,
          .server = make<AugHflServer>,
          .client = make<AugHflClient>,
          .any_width = true};
}

}  // namespace medley
