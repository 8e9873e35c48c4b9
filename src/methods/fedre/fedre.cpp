// FedRE (arXiv 2511.22265): each client mixes all of its representations into one, with the same random weights mixing
// their labels, and the server trains the shared head on these pairs. docs/fedre.md says what is the paper's and what
// is ours.
#include "methods/fedre/fedre.h"

#include <ATen/ops/cat.h>

#include <cmath>
#include <numeric>

#include "methods/parts/shared_head.h"
#include "methods/table.h"

namespace medley {
namespace fedre {
namespace {

// Shares of `count` things that sum to 1.
std::vector<double> shares_of(Mechanism mechanism, size_t count, const std::function<double()>& next_draw,
                              Stream& stream) {
  std::vector<double> shares(count);
  double total = 0;
  while (total == 0) {
    if (mechanism == Mechanism::kRsr || mechanism == Mechanism::kRsp) {
      shares[stream.below(std::ssize(shares))] = 1;
    } else if (mechanism == Mechanism::kVar || mechanism == Mechanism::kVap) {
      std::ranges::fill(shares, 1);
    } else {
      std::ranges::generate(shares, std::cref(next_draw));
    }
    total = std::accumulate(shares.begin(), shares.end(), 0.0);
  }
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace

double draw(Distribution distribution, Stream& stream) {
  if (distribution == Distribution::kGaussian) return std::abs(stream.normal());
  return distribution == Distribution::kLaplace ? stream.exponential() : stream.uniform();
}

std::vector<double> weights_of(Mechanism mechanism, const std::vector<int64_t>& labels,
                               const std::function<double()>& next_draw, Stream& stream) {
  if (labels.empty()) return {};
  if (mechanism == Mechanism::kRsr || mechanism == Mechanism::kVar || mechanism == Mechanism::kRar) {
    return shares_of(mechanism, labels.size(), next_draw, stream);
  }
  // Mixing prototypes is giving each class a share and spreading it evenly over the class's samples.
  std::map<int64_t, std::vector<size_t>> members;
  for (size_t i = 0; i < labels.size(); ++i) members[labels[i]].push_back(i);
  const std::vector<double> shares = shares_of(mechanism, members.size(), next_draw, stream);
  std::vector<double> weights(labels.size());
  auto share = shares.begin();
  for (const auto& [label, samples] : members) {
    for (const size_t i : samples) weights[i] = *share / static_cast<double>(samples.size());
    ++share;
  }
  return weights;
}

Entangler::Entangler(const std::vector<double>& weights, int64_t classes, int64_t features)
    : weights_(tensor_of(weights)),
      representation_(zeros({features}, DType::kFloat64)),
      soft_label_(zeros({classes}, DType::kFloat64)) {}

void Entangler::add(const Tensor& features, const Tensor& labels) {
  const Tensor weights = weights_.narrow(0, seen_, labels.size(0));
  seen_ += labels.size(0);
  representation_.add_((features.to(at::kDouble) * weights.unsqueeze(1)).sum(0));
  soft_label_.index_add_(0, labels, weights);
}

Schema pair_schema(const Setup& setup) {
  return {representations("features", {1, setup.features}), labels("labels", DType::kFloat32, {1, setup.classes})};
}

Message entangled_pair(const Context& context, const std::vector<double>& weights) {
  const Graph& graph = context.model().graph();
  Entangler mix(weights, graph.nodes().back().shape[0], graph.feature_width());
  for_each_output(context.model(), context.data(),
                  [&](const Output& output, const Tensor& labels) { mix.add(output.features, labels); });
  return {{"features", mix.representation()}, {"labels", mix.soft_label()}};
}

}  // namespace fedre

namespace {

using fedre::Distribution;
using fedre::Mechanism;

enum class Sent : uint8_t { kEntangled, kAll };

const Choice<Mechanism> kMechanism{
    "method.fedre.mechanism",
    {{"rap", Mechanism::kRap},
     {"vap", Mechanism::kVap},
     {"rsp", Mechanism::kRsp},
     {"rar", Mechanism::kRar},
     {"var", Mechanism::kVar},
     {"rsr", Mechanism::kRsr}},
    "Random average, vanilla average or random select, of prototypes or representations."};
const Choice<Distribution> kDistribution{
    "method.fedre.distribution",
    {{"uniform", Distribution::kUniform}, {"gaussian", Distribution::kGaussian}, {"laplace", Distribution::kLaplace}},
    "What the random averages draw their weights from, before taking absolute values and normalising."};
const Option<bool> kResample{"method.fedre.resample", true, "Draw new weights each round, rather than once."};
const Choice<Sent> kUpload{"method.fedre.upload",
                           {{"entangled", Sent::kEntangled}, {"all", Sent::kAll}},
                           "One mixed pair, or every sample's representation with its label (FedAllRep)."};
const Choice<HeadStep> kServerStep{
    "method.fedre.server_step",
    {{"normalised", HeadStep::kNormalised}, {"sum", HeadStep::kSum}, {"mean", HeadStep::kMean}},
    "How the head's gradient is scaled. The paper sums over the batch, at rate 0.01. Normalised divides that sum by "
    "the squared length of the round's uploads, which keeps it stable."};
const Option<double> kServerRate{"method.fedre.server_rate", std::nullopt,
                                 "The head's learning rate: by default 0.3 for normalised steps, and else 0.01. At 0 "
                                 "the head is never trained, which is the control for what the uploads are worth.",
                                 at_least(0)};
const Option<int64_t> kServerBatch{"method.fedre.server_batch", 10, "Pairs in one of the server's steps.", at_least(1)};

Protocol protocol(const Setup& s) {
  if (s.config[kUpload] == Sent::kAll) {
    const Extent rows = up_to(s.most_samples);
    return shared_head_protocol(
        s, {representations("features", {rows, s.features}), labels("labels", DType::kInt64, {rows})});
  }
  return shared_head_protocol(s, fedre::pair_schema(s));
}

void resolve(Config& config) {
  config.set_default(kServerRate, config[kServerStep] == HeadStep::kNormalised ? 0.3 : 0.01);
}

std::unique_ptr<Server> server(const Setup& setup) {
  return std::make_unique<SharedHeadServer>(setup, HeadTraining{.rate = setup.config[kServerRate],
                                                                .batch = setup.config[kServerBatch],
                                                                .epochs = 1,
                                                                .step = setup.config[kServerStep]});
}

class FedReClient : public SharedHeadClient {
 public:
  explicit FedReClient(const Setup& setup) : setup_(setup) {}

 private:
  Message pairs(const Context& context) const override {
    const std::vector<int64_t> labels = context.data().labels();
    if (setup_.config[kUpload] == Sent::kAll) return everything(context, labels);
    return fedre::entangled_pair(context, fedre::configured_weights(setup_.config, labels, context.stream("entangle"),
                                                                    context.fixed_stream("entangle")));
  }

  static Message everything(const Context& context, const std::vector<int64_t>& labels) {
    std::vector<Tensor> features;
    for_each_output(context.model(), context.data(),
                    [&](const Output& output, const Tensor& /*labels*/) { features.push_back(output.features); });
    return {{"features", at::cat(features)}, {"labels", tensor_of(labels)}};
  }

  const Setup& setup_;
};

}  // namespace

std::vector<double> fedre::configured_weights(const Config& config, const std::vector<int64_t>& labels,
                                              const Stream& fresh, const Stream& fixed) {
  Stream stream = config[kResample] ? fresh : fixed;
  return weights_of(config[kMechanism], labels, [&] { return draw(config[kDistribution], stream); }, stream);
}

Mechanism fedre::configured_mechanism(const Config& config) { return config[kMechanism]; }

Method fedre_method() {
  return {.name = "fedre",
          .summary = "Trains a shared head on one entangled representation from each client",
          .options = {&kMechanism, &kDistribution, &kResample, &kUpload, &kServerStep, &kServerRate, &kServerBatch},
          .resolve = resolve,
          .protocol = protocol,
          .server = server,
          .client = make<FedReClient>};
}

}  // namespace medley
