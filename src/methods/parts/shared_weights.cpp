#include "methods/parts/shared_weights.h"

#include <set>

#include "core/schema.h"

namespace medley {
namespace {

constexpr const char* kSamples = "samples";

}  // namespace

void require_one_architecture(const Setup& setup, std::string_view method) {
  const std::string& first = setup.networks.front()->name();
  for (const auto& network : setup.networks) {
    if (network->name() == first) continue;
    const std::string why = fmt::format(
        "{} averages weights, so all clients need the same architecture, and these include {} and {}. Name one, as "
        "in model.group = \"{}\", or choose a method for mixed architectures, such as quilt",
        method, first, network->name(), first);
    if (setup.config.given(options::kModelList)) setup.config.refuse(options::kModelList, why);
    setup.config.refuse(options::kGroup, why);
  }
}

SharedWeights::SharedWeights(const Setup& setup, const std::function<int(const Graph&)>& end) : setup_(setup) {
  for (int client = 0; client < std::ssize(setup.networks); ++client) {
    const auto alike = [&](int other) { return setup.network_of(other).name() == setup.network_of(client).name(); };
    if (std::ranges::none_of(founders_, alike)) founders_.push_back(client);
  }
  for (const int founder : founders_) {
    const Graph& graph = setup.network_of(founder);
    std::set<int> seen;  // Tied weights travel once.
    for (const Node& node : std::span(graph.nodes()).first(end ? end(graph) : graph.nodes().size())) {
      for (const int index : node.parameters) {
        const Parameter& parameter = graph.parameters()[index];
        if (parameter.frozen || !seen.insert(index).second) continue;
        schema_.push_back(weights(prefix(graph) + parameter.name, {parameter.shape.begin(), parameter.shape.end()}));
        if (founders_.size() > 1) schema_.back().architecture = graph.name();
      }
    }
  }
}

SharedWeights SharedWeights::base(const Setup& setup) {
  return SharedWeights(setup, [&](const Graph& graph) { return configured_cut(setup.config, graph); });
}

Upload SharedWeights::weighted_upload() const {
  Schema fields = schema_;
  fields.push_back(counts(kSamples, {}));
  return summed(fields, kSamples);
}

Tensors SharedWeights::pack(const Model& model) const {
  const Tensors own = model.named_tensors();
  Tensors fields;
  for (const Field& field : schema_for(schema_, model.graph().name())) {
    fields[field.name] = own.at(field.name.substr(prefix(model.graph()).size()));
  }
  return fields;
}

Tensors SharedWeights::pack_weighted(const Context& context) const {
  Tensors fields = pack(context.model());
  fields[kSamples] = scalar_of(context.samples());
  return fields;
}

Tensors SharedWeights::unpack(const Tensors& fields, const Graph& graph) const {
  Tensors own;
  for (const Field& field : schema_for(schema_, graph.name()))
    own[field.name.substr(prefix(graph).size())] = fields.at(field.name);
  return own;
}

Tensors SharedWeights::initial() const {
  Tensors fields;
  for (const int founder : founders_) fields.merge(pack(setup_.initial_model(founder)));
  return fields;
}

void SharedWeights::average(Tensors& fields, const Sums& sums) const {
  for (const Field& field : schema_) {
    if (sums.weights.contains(field.name)) fields[field.name] = sums.mean(field.name);
  }
}

void without_pretraining(Config& config) { config.set(options::kPretrainEpochs, int64_t{0}); }

Protocol WeightServer::protocol(const SharedWeights& shared, const Names& losses, const Names& predictors) {
  return {.steps = {{.name = kTrain, .down = shared.schema(), .up = shared.weighted_upload(), .losses = losses}},
          .for_evaluation = shared.schema(),
          .predictors = predictors};
}

}  // namespace medley
