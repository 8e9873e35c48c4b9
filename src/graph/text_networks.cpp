// HtFLlib's text networks, without the log-softmax that some of them apply to their features.
#include <fmt/format.h>

#include <cmath>

#include "graph/extractors.h"

namespace medley {
namespace {

using Cell = layer::Recurrent::Cell;

constexpr layer::Dropout kRecurrentDropout{0.2};
constexpr layer::Dropout kEncoderDropout{0.1};

void add_two_layers(Graph& graph, layer::Embedding embedding, Cell cell) {
  graph.add("embedding", embedding);
  graph.add("recurrent1", layer::Recurrent{.cell = cell, .width = embedding.width});
  graph.add("recurrent1.dropout", kRecurrentDropout);
  graph.add("recurrent2", layer::Recurrent{.cell = cell, .width = embedding.width, .last = true});
}

// Drops some of the last node, adds `input` to it, and normalises the sum.
int close_branch(Graph& graph, const std::string& prefix, int number, int input) {
  const int branch = graph.add(fmt::format("{}dropout{}", prefix, number), kEncoderDropout);
  graph.add(fmt::format("{}add{}", prefix, number), layer::Add{}, {branch, input});
  return graph.add(fmt::format("{}norm{}", prefix, number), layer::LayerNorm{});
}

}  // namespace

void add_mean_embedding(Graph& graph, layer::Embedding embedding) {
  graph.add("embedding", embedding);
  graph.add("mean", layer::Summary{});
}

void add_fasttext(Graph& graph, layer::Embedding embedding) {
  add_mean_embedding(graph, embedding);
  graph.add("fc1", layer::Linear{embedding.width});
}

void add_lstm(Graph& graph, layer::Embedding embedding) {
  add_two_layers(graph, embedding, Cell::kLstm);
  graph.add("relu", layer::Relu{});
  graph.add("dropout", kRecurrentDropout);
}

void add_gru(Graph& graph, layer::Embedding embedding) {
  add_two_layers(graph, embedding, Cell::kGru);
  graph.add("dropout", kRecurrentDropout);
}

void add_bilstm(Graph& graph, layer::Embedding embedding) {
  graph.add("embedding", embedding);
  graph.add("recurrent1",
            layer::Recurrent{.cell = Cell::kLstm, .width = embedding.width, .bidirectional = true, .last = true});
  graph.add("fc1", layer::Linear{embedding.width});
}

void add_transformer(Graph& graph, layer::Embedding embedding, int layers, int64_t heads) {
  constexpr int64_t kFeedForward = 2048;
  embedding.scale = std::sqrt(static_cast<double>(embedding.width));
  graph.add("embedding", embedding);
  graph.start_last(0, Parameter::Start::kUniform, 0.1);
  graph.add("positions", layer::Positions{});
  graph.add("positions.dropout", kEncoderDropout);
  for (int i = 0; i < layers; ++i) {
    const std::string prefix = fmt::format("layers.{}.", i);
    const int input = graph.last();
    graph.add(prefix + "self_attn", layer::Attention{heads, kEncoderDropout.rate});
    const int middle = close_branch(graph, prefix, 1, input);
    graph.add(prefix + "linear1", layer::Linear{kFeedForward});
    graph.add(prefix + "relu", layer::Relu{});
    graph.add(prefix + "dropout", kEncoderDropout);
    graph.add(prefix + "linear2", layer::Linear{embedding.width});
    close_branch(graph, prefix, 2, middle);
  }
  graph.add("summary", layer::Summary{.first = true});
}

}  // namespace medley
