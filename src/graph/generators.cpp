#include "graph/generators.h"

#include <fmt/format.h>

namespace medley {
namespace {

constexpr int64_t kTaesdWidth = 64;

void add_conv(Graph& graph, const std::string& name, int64_t channels, bool bias = true, int64_t stride = 1,
              int64_t size = 3) {
  graph.add(name, layer::Conv{channels, {{size, size}, {stride, stride}, {size / 2, size / 2}}, 1, bias});
}

void add_relu(Graph& graph) { graph.add("relu", layer::Relu{}); }

void add_block(Graph& graph, int index, bool pooled) {
  const auto name = [index](const char* part) { return fmt::format("{}.{}", index, part); };
  if (pooled) {
    const int input = graph.last();
    add_conv(graph, name("pool.0"), 4 * kTaesdWidth, false, 1, 1);
    graph.add(name("pool.1"), layer::GroupNorm{4});
    add_relu(graph);
    add_conv(graph, name("pool.3"), kTaesdWidth, false, 1, 1);
    graph.add(name("pool.add"), layer::Add{}, {graph.last(), input});
  }
  const int input = graph.last();
  for (const char* conv : {"conv.0", "conv.2"}) {
    add_conv(graph, name(conv), kTaesdWidth);
    add_relu(graph);
  }
  add_conv(graph, name("conv.4"), kTaesdWidth);
  graph.add(name("add"), layer::Add{}, {graph.last(), input});
  add_relu(graph);
}

}  // namespace

Graph taesd_decoder(const Shape& latent, bool pooled) {
  Graph graph("the TAESD decoder", latent);
  graph.add("0", layer::Tanh{3});
  add_conv(graph, "1", kTaesdWidth);
  add_relu(graph);
  for (const int first : {3, 8, 13}) {
    for (int index = first; index < first + 3; ++index) add_block(graph, index, pooled && first == 3);
    graph.add(std::to_string(first + 3), layer::Upsample{});
    add_conv(graph, std::to_string(first + 4), kTaesdWidth, false);
  }
  add_block(graph, 18, false);
  add_conv(graph, "19", 3);
  return graph;
}

Graph taesd_encoder(const Shape& image, int64_t latent_channels, bool pooled) {
  Graph graph("the TAESD encoder", image);
  add_conv(graph, "0", kTaesdWidth);
  add_block(graph, 1, false);
  for (const int first : {2, 6, 10}) {
    add_conv(graph, std::to_string(first), kTaesdWidth, false, 2);
    for (int index = first + 1; index < first + 4; ++index) add_block(graph, index, pooled && first == 10);
  }
  add_conv(graph, "14", latent_channels);
  return graph;
}

Graph mlp_generator(const std::vector<int64_t>& widths) {
  Graph graph("the MLP generator", {widths.front()});
  for (size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) add_relu(graph);
    graph.add(std::to_string(2 * (i - 1)), layer::Linear{widths[i]});
  }
  graph.add("tanh", layer::Tanh{});
  return graph;
}

void add_small_encoder(Graph& graph) {
  for (const int64_t channels : {16, 32}) {
    add_conv(graph, fmt::format("encoder.{}", channels), channels, true, 2);
    add_relu(graph);
  }
  add_conv(graph, "encoder.latent", 8, true, 2);
  graph.add("encoder.norm", layer::GroupNorm{1});  // This keeps the latents near unit scale.
}

void add_small_decoder(Graph& graph, int64_t channels) {
  for (const int64_t width : {48, 32, 16}) {
    add_conv(graph, fmt::format("decoder.{}", width), width);
    add_relu(graph);
    graph.add("upsample", layer::Upsample{});
  }
  add_conv(graph, "decoder.image", channels);
}

}  // namespace medley
