// FedTGP (Zhang et al., AAAI 2024): FedProto's clients, with global prototypes that the server trains to lie near the
// uploads of their class and a margin away from the others'. Clients upload the means of the model that they have just
// trained, as in the paper; HtFLlib takes the model from before the round.
#include "methods/baselines/fedtgp.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/one_hot.h>

#include "core/threads/run_context.h"
#include "methods/parts/class_rows.h"
#include "methods/table.h"

namespace medley {
namespace fedtgp {
namespace {

constexpr const char* kTrain = "train";
constexpr const char* kMeans = "means";
constexpr const char* kPull = "prototype";
constexpr const char* kTable = "table.weight";

const Option<double> kLambda{"method.fedtgp.lambda", 10.0,
                             "The weight of the mean squared distance from features to their class's prototype.",
                             at_least(0)};
const Option<double> kMarginCap{"method.fedtgp.margin_cap", 100.0, "τ, the most that the margin may be.", at_least(0)};
const Choice<Margin> kMargin{"method.fedtgp.margin",
                             {{"nearest", Margin::kNearest}, {"widest", Margin::kWidest}},
                             "The margin: the largest distance from a class's centre to the nearest other, as in the "
                             "authors' code, or the largest between any two, as in the paper."};
const Option<double> kServerRate{"method.fedtgp.server_rate", 0.01, "The server's SGD rate.", above(0)};
const Option<int64_t> kServerBatch{"method.fedtgp.server_batch", 10, "Uploaded prototypes in one of its steps.",
                                   at_least(1)};
const Option<int64_t> kServerEpochs{"method.fedtgp.server_epochs", 100, "Its passes over a round's uploads.",
                                    between(1, 1e5)};

// Features are compared across clients, as in FedProto.
void resolve(Config& config) { config.set_default(options::kCommonStart, true); }

Protocol protocol(const Setup& s) {
  const Schema global = table_schema(prototypes("global", {s.classes, s.features}));
  const Upload up = labelled_rows(prototypes(kMeans, {up_to(s.classes), s.features}));
  return {.steps = {{.name = kTrain, .down = global, .up = up, .losses = {kCrossEntropy, kPull}}},
          .for_evaluation = global,
          .predictors = prototype_predictor_names()};
}

// The expanded square can round below zero.
Tensor distances(const Tensor& from, const Tensor& to) {
  return (from.square().sum(1, true) + to.square().sum(1)).addmm(from, to.t(), 1, -2).clamp_min(1e-12).sqrt();
}

// From a one-hot class c to N(e_c). The table e is the first layer.
Model prototype_network(const Setup& setup) {
  const auto graph = std::make_shared<Graph>("the prototype network", Shape{setup.classes});
  graph->add("table", layer::Linear{.width = setup.features, .bias = false});
  graph->add("hidden", layer::Linear{setup.features});
  graph->add("relu", layer::Relu{});
  graph->add("out", layer::Linear{setup.features});
  const Stream stream(setup.seed, kServer, 0, "prototypes");
  const Parameter table{kTable, {setup.features, setup.classes}, Parameter::Start::kNormal, 1};
  return Model(graph, setup.executor, stream).with({{kTable, initial_value(table, stream)}});
}

class FedTgpServer : public Server {
 public:
  explicit FedTgpServer(const Setup& setup)
      : setup_(setup),
        config_(setup.config),
        network_(prototype_network(setup)),
        global_(setup.classes, setup.features) {}

  void round(Round& round) override {
    const std::optional<Batch> uploads =
        pooled_rows(round.gather(kTrain, round.cohort(), for_evaluation()), kMeans, setup_.classes, round);
    if (!uploads) return;
    ClassMeans centres(setup_.classes, setup_.features);
    centres.add(uploads->inputs, uploads->labels);
    const double margin = margin_between(centres.means().index_select(0, centres.held().nonzero().flatten()),
                                         config_[kMargin], config_[kMarginCap]);

    const Tensor every_class = (zeros({setup_.classes}) + 1).diag();
    const double loss = fit(*uploads, every_class, margin, round.stream("fit"));
    // The prototype of a class that nobody has ever sent means nothing, so it is never predicted.
    global_ = {network_.begin({})->forward(every_class).logits, global_.known.logical_or(centres.held())};
    round.log("margin", margin);
    round.log("server_loss", loss);

    constexpr double kConverged = 0.001;  // as the authors advise
    if (round.is_last() && loss >= kConverged) {
      round.warn(fmt::format(
          "FedTGP's server has not converged: its loss is {:.3g}, and should end below {}. Its prototypes do not yet "
          "keep the classes apart by the margin; run more rounds, or raise {}",
          loss, kConverged, kServerEpochs.key));
    }
  }

  void state(State& state) override {
    Tensors weights = network_.named_tensors();
    state("network", weights)("global", global_.prototypes)("known", global_.known);
    network_ = network_.with(weights);
  }

  Message for_evaluation() const override { return table_message(global_); }

 private:
  // Returns the mean loss of an upload in the last epoch.
  double fit(const Batch& uploads, const Tensor& every_class, double margin, Stream stream) {
    const std::unique_ptr<Pass> pass =
        network_.begin({.training = true, .fused_rate = config_[kServerRate], .stream = stream});
    const int64_t count = uploads.labels.size(0);
    const Tensor total = zeros({});
    for (int64_t epoch = 0; epoch < config_[kServerEpochs]; ++epoch) {
      check_stop();
      total.zero_();
      for (const Tensor& rows : tensor_of(stream.permutation(count)).split(config_[kServerBatch])) {
        const Tensor loss = margin_loss(uploads.inputs.index_select(0, rows), uploads.labels.index_select(0, rows),
                                        pass->forward(every_class).logits, margin);
        pass->backward(loss);
        total.add_(loss.detach(), rows.size(0));
      }
    }
    return total.item<double>() / static_cast<double>(count);
  }

  const Setup& setup_;
  const Config& config_;
  Model network_;
  Bank global_;
};

class FedTgpClient : public Client {
 public:
  explicit FedTgpClient(const Setup& setup) : lambda_(setup.config[kLambda]) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    context.train(context.settings(), [&](const Batch& batch, const Output& output) -> std::vector<Term> {
      return {{kPull, squared_gap(output.features, batch.labels, down), lambda_}};
    });
    const ClassMeans means = class_means(context.model(), context.data());
    return held_rows(kMeans, means.means(), means.held());
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return prototype_predictors(down, model);
  }

 private:
  double lambda_;
};

}  // namespace

double margin_between(const Tensor& centres, Margin kind, double cap) {
  if (centres.size(0) < 2) return cap;
  const Tensor exact = centres.to(at::kDouble);
  Tensor gaps = distances(exact, exact);
  if (kind == Margin::kNearest) gaps = gaps.fill_diagonal_(std::numeric_limits<double>::infinity()).amin(1);
  return std::min(cap, gaps.max().item<double>());
}

Tensor margin_loss(const Tensor& uploads, const Tensor& labels, const Tensor& global, double margin) {
  const Tensor own_class = at::one_hot(labels, global.size(0));
  return at::cross_entropy_loss(-distances(uploads, global).add(own_class, margin), labels);
}

}  // namespace fedtgp

Method fedtgp_method() {
  using namespace fedtgp;
  return {.name = "fedtgp",
          .summary = "FedProto, with global prototypes that the server trains to keep a margin apart",
          .options = {&kLambda, &kMarginCap, &kMargin, &kServerRate, &kServerBatch, &kServerEpochs},
          .resolve = resolve,
          .protocol = protocol,
          .server = make<FedTgpServer>,
          .client = make<FedTgpClient>,
          .any_head = true};
}

}  // namespace medley
