#include "kernels/fusion.h"

#include <algorithm>

namespace medley::kernels {
namespace {

using Kind = Fused::Kind;

template <class... Layers>
bool is_one_of(const Layer& layer) {
  return (std::holds_alternative<Layers>(layer) || ...);
}

// These read their inputs through Flow::read().
bool applies_pending_norm(const Layer& layer) {
  return is_one_of<layer::Conv, layer::Add, layer::Concat, layer::Shuffle, layer::Flatten, layer::MaxPool,
                   layer::AveragePool, layer::GlobalAverage, layer::Upsample>(layer);
}

class Fusion {
 public:
  explicit Fusion(const Graph& graph) : nodes_(graph.nodes()), readers_(nodes_.size()), stored_(nodes_.size()) {
    for (const Node& node : nodes_) {
      for (const int input : node.inputs) {
        ++readers_[input];
        stored_[input] = stored_[input] || !applies_pending_norm(node.layer);
      }
    }
    for (const int output : {graph.features(), graph.last()}) {  // The loss reads these.
      ++readers_[output];
      stored_[output] = true;
    }
  }

  Fused at(int node) const {
    const Layer& layer = nodes_[node].layer;
    if (is_one_of<layer::BatchNorm>(layer)) return norm_at(node);
    if (is_one_of<layer::Conv>(layer) && after<layer::BatchNorm>(node) != nullptr) {
      const Fused norm = norm_at(node + 1);
      if (!stored_[norm.last]) return {Kind::kNormalisedConv, node, norm.last, norm.clamp};
    }
    const auto* summary = after<layer::Summary>(node);
    if (is_one_of<layer::Embedding>(layer) && summary != nullptr && !summary->first) {
      return {Kind::kMeanEmbedding, node, node + 1};
    }
    if (after<layer::Relu>(node) == nullptr) return {Kind::kPlain, node, node};
    const auto* pool = after<layer::MaxPool>(node + 1);
    const bool halves = pool != nullptr && !pool->ceil && pool->window == Window{.size = {2, 2}, .stride = {2, 2}};
    if (is_one_of<layer::Conv>(layer) && halves) return {Kind::kPooledConv, node, node + 2};
    return {Kind::kPlain, node, node + 1};
  }

 private:
  // The next node's layer, if it is a Next and the only reader of this node.
  template <class Next>
  const Next* after(int node) const {
    const bool alone =
        node + 1 < std::ssize(nodes_) && readers_[node] == 1 && nodes_[node + 1].inputs == std::vector{node};
    return alone ? std::get_if<Next>(&nodes_[node + 1].layer) : nullptr;
  }

  Fused norm_at(int node) const {
    if (after<layer::Relu>(node) != nullptr) return {Kind::kNorm, node, node + 1, {.low = 0}};
    const auto* activation = after<layer::Activation>(node);
    if (activation != nullptr && activation->function == layer::Activation::Function::kRelu6) {
      return {Kind::kNorm, node, node + 1, {.low = 0, .high = 6}};
    }
    return {Kind::kNorm, node, node};
  }

  const std::vector<Node>& nodes_;
  std::vector<int> readers_;
  std::vector<bool> stored_;  // whether some reader needs the node's output to be in memory
};

}  // namespace

std::vector<Fused> fuse(const Graph& graph) {
  const Fusion fusion(graph);
  std::vector<Fused> all;
  for (int node = 0; node <= graph.last(); node = all.back().last + 1) all.push_back(fusion.at(node));
  return all;
}

}  // namespace medley::kernels
