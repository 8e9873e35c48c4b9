#include "methods/method.h"

#include <fmt/format.h>

namespace medley {
namespace {

Stream initial_stream(const Setup& setup, int client) {
  return {setup.seed, setup.config[options::kCommonStart] ? 0 : client, 0, "weights"};
}

}  // namespace

Model Setup::initial_model(int client) const {
  return {networks[client % networks.size()], executor, initial_stream(*this, client)};
}

Tensors Setup::initial_head(int client) const {
  const Graph& graph = network_of(client);
  Tensors head;
  for (const int index : graph.nodes().back().parameters) {
    const Parameter& parameter = graph.parameters()[index];
    head.emplace(parameter.name, initial_value(parameter, initial_stream(*this, client)));
  }
  return head;
}

Context::Context(const Setup& setup, int client, Model& model, const View& data, int round, int exchange)
    : setup_(setup), client_(client), model_(model), data_(data), round_(round), exchange_(exchange) {}

Stream Context::stream(std::string_view purpose) const {
  return {setup_.seed, client_, round_, fmt::format("{}/{}", exchange_, purpose)};
}

Stream Context::fixed_stream(std::string_view purpose) const {
  return {setup_.seed, client_, 0, fmt::format("fixed/{}", purpose)};
}

void Context::train(const ExtraTerms& extra) {
  losses_ = medley::train(model_, data_, TrainSettings::from(setup_.config), stream("shuffle"), extra);
}

}  // namespace medley
