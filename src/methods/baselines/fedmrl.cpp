// FedMRL, as HtFLlib has it: a private projector fuses the features of the client's own model with the narrower ones of
// a shared auxiliary model. The client's head reads all of the result, and the auxiliary head its first entries. The
// projector is kept from round to round; HtFLlib throws its training away.
#include <ATen/ops/cross_entropy_loss.h>

#include "graph/editing.h"
#include "methods/parts/auxiliary.h"
#include "methods/table.h"

namespace medley {
namespace {

constexpr const char* kFused = "fused_model";
constexpr const char* kNested = "nested_cross_entropy";
// The names of the auxiliary model's layers begin with this, so they differ from all of a client's own.
constexpr const char* kShared = "auxiliary.";
constexpr const char* kSharedHead = "auxiliary.head";
constexpr const char* kProjector = "projector";

const Option<int64_t> kFeatures{
    "method.fedmrl.features", 128,
    "d₁, the width of the auxiliary model's features. If some client's are narrower, that width is used.",
    between(1, 16384)};
const Option<double> kWeight{"method.fedmrl.weight", 1.0, "The weight of the auxiliary head's loss.", at_least(0)};

int64_t shared_width(const Setup& setup) {
  int64_t width = setup.config[kFeatures];
  for (const auto& network : setup.networks) width = std::min(width, network->feature_width());
  return width;
}

// A graph that ends in f_g: the first architecture's extractor, pooled to d₁.
Graph shared_extractor(const Setup& setup, std::string name) {
  const Graph& first = setup.network_of(0);
  Graph graph(std::move(name), first.nodes().front().shape);
  std::vector<int> places{0};
  copy_nodes(first, first.features(), kShared, places, graph);
  graph.add("auxiliary.narrowing", layer::Bins{shared_width(setup)});
  return graph;
}

Model shared_head(const Setup& setup) {
  return linear_layer(kSharedHead, shared_width(setup), {setup.classes}, Stream(setup.seed, kServer, 0, kSharedHead));
}

Protocol protocol(const Setup& setup) {
  Graph auxiliary = shared_extractor(setup, "the auxiliary model");
  const Schema extractor = weight_schema(auxiliary);
  auxiliary.add(kSharedHead, layer::Linear{setup.classes});
  return {.steps = {AuxiliaryServer::step(auxiliary, {kCrossEntropy, kNested})},
          .for_evaluation = extractor,
          .predictors = {kFused}};
}

class FedMrlServer : public AuxiliaryServer {
 public:
  explicit FedMrlServer(const Setup& setup) : AuxiliaryServer(first_weights(setup)) {}

  Message for_evaluation() const override {
    Tensors extractor = model().fields();
    std::erase_if(extractor, [](const auto& field) { return field.first.starts_with(kSharedHead + std::string(".")); });
    return Message(extractor);
  }

 private:
  static Tensors first_weights(const Setup& setup) {
    Tensors weights = shared_head(setup).named_tensors();
    const Model first = setup.initial_model(0);
    for (const Node& node : std::span(first.graph().nodes()).first(first.graph().features() + 1)) {
      for (const int own : node.parameters) {
        const Parameter& parameter = first.graph().parameters()[own];
        if (!parameter.frozen) weights[kShared + parameter.name] = first.tensors()[own];
      }
    }
    return weights;
  }
};

class FedMrlClient : public Client {
 public:
  explicit FedMrlClient(const Setup& setup) : setup_(setup) {}

  Message handle(const std::string& /*step*/, const Message& down, Context& context) override {
    Tensors shared;
    for (const auto& [name, tensor] : down.fields()) shared[name] = tensor.clone();
    projector_ = projector_for(context.model().graph());
    train(shared, context);
    return Message(shared);
  }

  void state(State& state) override { state(kProjector, projector_); }

  std::vector<Predictor> predictors(const Message& down, const Model& model) const override {
    return {{.name = kFused, .model = fused(down.fields(), model)}};
  }

 private:
  Tensors projector_for(const Graph& own) const {
    if (!projector_.empty()) return projector_;
    const int64_t width = own.feature_width();
    return linear_layer(kProjector, shared_width(setup_) + width, {width}, Stream(setup_.seed, kServer, 0, kProjector))
        .named_tensors();
  }

  // One network, x → h_k(M([f_g(x); f_k(x)])), whose features are the projector's output. It shares all its tensors.
  Model fused(Tensors tensors, const Model& model) const {
    const Graph& own = model.graph();
    const auto graph = std::make_shared<Graph>(shared_extractor(setup_, own.name() + " with the auxiliary model"));
    const int shared_features = graph->last();
    std::vector<int> places{0};
    copy_nodes(own, own.features(), "", places, *graph);
    graph->add("both", layer::Concat{}, {shared_features, places.back()});
    places.back() = graph->add(kProjector, layer::Linear{own.feature_width()});
    graph->mark_features();
    copy_nodes(own, own.last(), "", places, *graph);

    tensors.merge(model.named_tensors());
    tensors.merge(projector_for(own));
    const Graph& first = setup_.network_of(0);
    for (const Parameter& parameter : first.parameters()) {
      if (parameter.frozen)
        tensors[kShared + parameter.name] = setup_.pretrained.weights.at(first.name()).at(parameter.name);
    }
    return {graph, setup_.executor_for(*graph), tensors_of(*graph, tensors)};
  }

  static Tensors tensors_of(const Graph& graph, const Tensors& all) {
    Tensors own;
    for (const Parameter& parameter : graph.parameters()) own[parameter.name] = all.at(parameter.name);
    return own;
  }

  void train(const Tensors& shared, Context& context) const {
    const Model head = shared_head(setup_);
    const int64_t width = shared_width(setup_);
    JointTraining training(context);
    const auto network = training.add(fused(shared, context.model()), {});
    const auto nested_head = training.add_downstream(head.with(tensors_of(head.graph(), shared)), {});
    training.run(context.data(), [&](const Batch& batch) {
      const Output views = network(batch.inputs);
      std::vector<Term> terms = objective_terms(views, batch, training.settings());
      const Tensor logits = nested_head(original_view(views, batch).features.narrow(1, 0, width)).logits;
      terms.push_back({kNested, at::cross_entropy_loss(logits, batch.labels), setup_.config[kWeight]});
      return terms;
    });
  }

  const Setup& setup_;
  Tensors projector_;  // empty until the first turn
};

}  // namespace

Method fedmrl_method() {
  return {.name = "fedmrl",
          .summary = "Averages an auxiliary model, whose features each client fuses with its own",
          .options = {&kFeatures, &kWeight},
          .protocol = protocol,
          .server = make<FedMrlServer>,
          .client = make<FedMrlClient>,
          .any_width = true,
          .any_head = true};
}

}  // namespace medley
