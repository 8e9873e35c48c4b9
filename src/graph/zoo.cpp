// The networks of the HtFLlib benchmark. Parameters of the ResNets have torchvision's names.
#include "graph/zoo.h"

#include "core/error.h"

namespace medley {
namespace {

Window square(int64_t size, int64_t stride = 1, int64_t padding = 0) {
  return {.size = {size, size}, .stride = {stride, stride}, .padding = {padding, padding}};
}

void add_cnn(Graph& graph, const std::vector<int64_t>& channels, const std::vector<int64_t>& widths) {
  for (size_t i = 1; i <= channels.size(); ++i) {
    graph.add(fmt::format("conv{}", i), layer::Conv{.channels = channels[i - 1], .window = square(5)});
    graph.add(fmt::format("conv{}.relu", i), layer::Relu{});
    graph.add(fmt::format("pool{}", i), layer::MaxPool{square(2, 2)});
  }
  graph.add("flatten", layer::Flatten{});
  for (size_t i = 1; i <= widths.size(); ++i) {
    graph.add(fmt::format("fc{}", i), layer::Linear{widths[i - 1]});
    graph.add(fmt::format("fc{}.relu", i), layer::Relu{});
  }
}

Architecture cnn(std::string name, const std::vector<int64_t>& channels, const std::vector<int64_t>& widths) {
  return {.name = std::move(name),
          .summary = fmt::format("5×5 convolutions to {}; linear layers to {}", fmt::join(channels, ", "),
                                 fmt::join(widths, ", ")),
          .add_extractor = [=](Graph& graph) { add_cnn(graph, channels, widths); }};
}

int add_normalised_conv(Graph& graph, int input, const std::string& conv, const std::string& norm, int64_t channels,
                        const Window& window) {
  graph.add(conv, layer::Conv{.channels = channels, .window = window, .bias = false}, {input});
  graph.start_last_from_fan_out();
  return graph.add(norm, layer::BatchNorm{});
}

void add_basic_block(Graph& graph, const std::string& name, int64_t channels, int64_t stride) {
  int skip = graph.last();
  add_normalised_conv(graph, skip, name + ".conv1", name + ".bn1", channels, square(3, stride, 1));
  const int middle = graph.add(name + ".relu1", layer::Relu{});
  const int branch = add_normalised_conv(graph, middle, name + ".conv2", name + ".bn2", channels, square(3, 1, 1));
  if (stride != 1) {
    skip =
        add_normalised_conv(graph, skip, name + ".downsample.0", name + ".downsample.1", channels, square(1, stride));
  }
  graph.add(name + ".add", layer::Add{}, {branch, skip});
  graph.add(name + ".relu2", layer::Relu{});
}

void add_resnet(Graph& graph, const std::vector<int>& blocks) {
  add_normalised_conv(graph, graph.last(), "conv1", "bn1", 64, square(7, 2, 3));
  graph.add("relu", layer::Relu{});
  graph.add("maxpool", layer::MaxPool{square(3, 2, 1)});
  for (size_t stage = 0; stage < blocks.size(); ++stage) {
    for (int block = 0; block < blocks[stage]; ++block) {
      add_basic_block(graph, fmt::format("layer{}.{}", stage + 1, block), int64_t{64} << stage,
                      stage > 0 && block == 0 ? 2 : 1);
    }
  }
  graph.add("avgpool", layer::GlobalAverage{});
}

Architecture resnet(std::string name, const std::vector<int>& blocks) {
  return {.name = std::move(name),
          .summary = fmt::format("7×7 stem; stages of {} basic blocks", fmt::join(blocks, ", ")),
          .add_extractor = [=](Graph& graph) { add_resnet(graph, blocks); }};
}

}  // namespace

const std::vector<Architecture>& architectures() {
  static const std::vector<Architecture> all{
      cnn("cnn4", {32, 64}, {512}),
      cnn("htcnn8-0", {32}, {512}),
      cnn("htcnn8-1", {32, 64}, {512}),
      cnn("htcnn8-2", {32}, {512, 512}),
      cnn("htcnn8-3", {32, 64}, {512, 512}),
      cnn("htcnn8-4", {32}, {1024, 512}),
      cnn("htcnn8-5", {32, 64}, {1024, 512}),
      cnn("htcnn8-6", {32}, {1024, 512, 512}),
      cnn("htcnn8-7", {32, 64}, {1024, 512, 512}),
      resnet("resnet4", {1}),
      resnet("resnet6", {1, 1}),
      resnet("resnet8", {1, 1, 1}),
      resnet("resnet10", {1, 1, 1, 1}),
      resnet("resnet18", {2, 2, 2, 2}),
      resnet("resnet34", {3, 4, 6, 3}),
  };
  return all;
}

const std::vector<Group>& groups() {
  static const std::vector<Group> all{
      {"htcnn8", {"htcnn8-0", "htcnn8-1", "htcnn8-2", "htcnn8-3", "htcnn8-4", "htcnn8-5", "htcnn8-6", "htcnn8-7"}},
      {"htfe2", {"cnn4", "resnet18"}},
      {"htfe3", {"resnet10", "resnet18", "resnet34"}},
  };
  return all;
}

Graph build_network(const std::string& architecture, const Task& task) {
  const auto found = std::ranges::find(architectures(), architecture, &Architecture::name);
  if (found == architectures().end()) throw InputError("there is no architecture \"{}\"", architecture);
  Graph graph(architecture, task.input);
  found->add_extractor(graph);
  if (task.mapping == Mapping::kLinear) {
    graph.add("mapping", layer::Linear{task.features});
  } else if (graph.nodes().back().shape[0] != task.features) {
    graph.add("mapping", layer::Bins{.width = task.features, .maximum = task.mapping == Mapping::kMaximum});
  }
  graph.add_head(task.classes);
  return graph;
}

}  // namespace medley
