// FedGen, as HtFLlib has it: LG-FedAvg, with a generator of features that the server fits to the averaged head and on
// which clients also train their heads. The generator is kept from round to round; HtFLlib throws its training away.
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/one_hot.h>

#include "methods/baselines/lg_fedavg.h"
#include "methods/parts/joint.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kCount = "count";
constexpr const char* kHistogram = "histogram";
constexpr const char* kGenerated = "generated";

const Option<double> kWeight{"method.fedgen.weight", 1.0, "The weight of the head's loss on generated features.",
                             at_least(0)};
const Option<int64_t> kNoise{"method.fedgen.noise", 32, "The width of the generator's noise.", between(1, 16384)};
const Option<int64_t> kHidden{"method.fedgen.hidden", 512, "The width of its hidden layer.", between(1, 16384)};
const Option<double> kServerRate{"method.fedgen.server_rate", 0.1, "Its Adam rate.", above(0)};
const Option<int64_t> kServerSteps{"method.fedgen.server_steps", 100,
                                   "Its training steps in a round. With 0 it stays as it was drawn, which is what "
                                   "HtFLlib's clients get.",
                                   between(0, 1e6)};

// G, from noise and a one-hot label to features. It always uses the batch's statistics, so only the tensors that are
// trained are sent or saved.
class FeatureGenerator {
 public:
  explicit FeatureGenerator(const Setup& setup)
      : setup_(setup), model_(graph(setup), setup.executor, Stream(setup.seed, kServer, 0, "generator")) {}

  const Model& model() const { return model_; }

  Tensors weights() const {
    Tensors all = model_.named_tensors();
    for (const Parameter& parameter : model_.graph().parameters()) {
      if (!parameter.trained) all.erase(parameter.name);
    }
    return all;
  }

  /// Takes its own tensors from among `fields`.
  void load(const Tensors& fields) {
    for (const auto& [name, tensor] : weights()) tensor.copy_(fields.at(name));
  }

  /// A batch of its inputs, with labels drawn in proportion to `histogram`.
  Batch draw(const Array& histogram, Stream& stream) const {
    std::vector<double> ends;
    for (const int64_t count : histogram.values<int64_t>()) {
      ends.push_back((ends.empty() ? 0 : ends.back()) + static_cast<double>(std::max<int64_t>(count, 0)));
    }
    const int64_t n = std::max<int64_t>(2, setup_.config[options::kBatch]);  // Batch norm needs two.
    std::vector<int64_t> classes(n);
    for (int64_t& label : classes) {
      label = std::ranges::upper_bound(ends, stream.uniform() * ends.back()) - ends.begin();
      if (label == setup_.classes) label = stream.below(setup_.classes);  // Nobody had a sample to count.
    }
    std::vector<float> noise(n * setup_.config[kNoise]);
    for (float& value : noise) value = static_cast<float>(stream.uniform());
    const Tensor labels = tensor_of(classes);
    return {.inputs = at::cat({tensor_of(noise).view({n, -1}), at::one_hot(labels, setup_.classes).to(at::kFloat)}, 1),
            .labels = labels};
  }

 private:
  static std::shared_ptr<const Graph> graph(const Setup& setup) {
    const auto graph = std::make_shared<Graph>("the generator", Shape{setup.config[kNoise] + setup.classes});
    graph->add("generator.hidden", layer::Linear{setup.config[kHidden]});
    graph->add("generator.norm", layer::BatchNorm{});
    graph->add("generator.relu", layer::Relu{});
    graph->add("generator.out", layer::Linear{setup.features});
    return graph;
  }

  const Setup& setup_;
  Model model_;
};

Protocol protocol(const Setup& setup) {
  const Field histogram = counts(kHistogram, {setup.classes});
  Schema more{histogram};
  for (const auto& [name, tensor] : FeatureGenerator(setup).weights()) {
    more.push_back(weights(name, {tensor.sizes().begin(), tensor.sizes().end()}));
  }
  Protocol protocol = AveragedHeadServer::protocol(setup, more, {kCrossEntropy, kGenerated});
  protocol.steps.insert(protocol.steps.begin(), {.name = kCount, .up = summed({histogram})});
  return protocol;
}

class FedGenServer : public AveragedHeadServer {
 public:
  explicit FedGenServer(const Setup& setup)
      : AveragedHeadServer(setup),
        config_(setup.config),
        generator_(setup),
        histogram_(zeros({setup.classes}, DType::kInt64)) {}

  void start(Round& round) override {
    const Sums sums = round.sum(kCount, round.cohort(), Message{});
    if (sums.clients > 0) histogram_ = sums.total[kHistogram].clamp(0, 1e15).to(at::kLong);
  }

  void round(Round& round) override {
    Tensors more = generator_.weights();
    more[kHistogram] = histogram_;
    if (average(round, more) && config_[kServerSteps] > 0) fit_generator(round);
  }

  void state(State& state) override {
    AveragedHeadServer::state(state);
    Tensors weights = generator_.weights();
    state("generator", weights)(kHistogram, histogram_);
    generator_.load(weights);
  }

 private:
  // The heads are linear, so the weighted mean of their logits is the averaged head's, and the server needs no more
  // than their sum.
  void fit_generator(Round& round) {
    Tensors memory;
    Optimizer adam(generator_.model(), {.rate = config_[kServerRate], .optimizer = OptimizerKind::kAdam}, memory);
    const Array histogram = to_array(histogram_);
    Stream stream = round.stream("generator");
    const std::unique_ptr<Pass> pass = generator_.model().begin(adam.phase(stream));
    Tensor total = zeros({});
    for (int64_t step = 0; step < config_[kServerSteps]; ++step) {
      const Batch batch = generator_.draw(histogram, stream);
      const Tensor loss = at::cross_entropy_loss(logits_of(head(), pass->forward(batch.inputs).logits), batch.labels);
      adam.step(pass->backward(loss));
      total += loss.detach();
    }
    round.log("generator_loss", total / config_[kServerSteps]);
  }

  const Config& config_;
  FeatureGenerator generator_;
  Tensor histogram_;
};

class FedGenClient : public Client {
 public:
  explicit FedGenClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& step, const Message& down, Context& context) override {
    if (step == kCount) {
      return {{kHistogram, tensor_of(context.data().histogram(setup_.classes))}};
    }
    context.model().load(head_among(down.fields()));
    train(down, context);
    return AveragedHeadServer::upload(context);
  }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return head_predictors(down, model);
  }

 private:
  void train(const Message& down, Context& context) const {
    FeatureGenerator generator(setup_);
    generator.load(down.fields());
    const Array histogram = to_array(down[kHistogram]);
    Stream stream = context.stream("generator");

    // The head runs twice in a step, so it learns apart from the rest. The model's pass gets a stand-in.
    const Model& model = context.model();
    const Model own_head = linear_layer("head", setup_.features, {setup_.classes}, stream);
    JointTraining training(context);
    const auto extractor = training.add(model.with(own_head.named_tensors()), {.end_node = model.graph().last()});
    const auto head = training.add_downstream(own_head.with(head_among(model.named_tensors())), {});
    training.run(context.data(), [&](const Batch& batch) {
      const Tensor features = extractor(batch.inputs).features;
      std::vector<Term> terms = objective_terms({features, head(features).logits}, batch, training.settings());
      const Batch drawn = generator.draw(histogram, stream);
      const Tensor made = generator.model().apply(generator.model().tensors(), drawn.inputs, {.training = true}).logits;
      terms.push_back({kGenerated, at::cross_entropy_loss(head(made).logits, drawn.labels), setup_.config[kWeight]});
      return terms;
    });
  }

  const Setup& setup_;
};

}  // namespace

Method fedgen_method() {
  return {.name = "fedgen",
          .summary = "Averages the heads, which also learn from a generator of features that the server trains",
          .options = {&kWeight, &kNoise, &kHidden, &kServerRate, &kServerSteps},
          .protocol = protocol,
          .server = make<FedGenServer>,
          .client = make<FedGenClient>};
}

}  // namespace medley
