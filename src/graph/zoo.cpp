#include "graph/zoo.h"

#include "core/error.h"
#include "graph/extractors.h"

namespace medley {
namespace {

Architecture cnn(std::string name, const std::vector<int64_t>& channels, const std::vector<int64_t>& widths) {
  return {.name = std::move(name),
          .summary = fmt::format("5×5 convolutions to {}; linear layers to {}", fmt::join(channels, ", "),
                                 fmt::join(widths, ", ")),
          .add_extractor = [=](Graph& graph) { add_cnn(graph, channels, widths); }};
}

Architecture resnet(std::string name, const std::vector<int>& blocks) {
  return {.name = std::move(name),
          .summary = fmt::format("7×7 stem; stages of {} basic blocks", fmt::join(blocks, ", ")),
          .add_extractor = [=](Graph& graph) { add_resnet(graph, blocks); }};
}

Architecture cifar_resnet(std::string name, const std::vector<int>& blocks, Build build) {
  return {.name = std::move(name),
          .summary = fmt::format("3×3 stem{}; stages of {} basic blocks",
                                 build == Build::kFull ? "" : " of stride 2, a quarter of the channels",
                                 fmt::join(blocks, ", ")),
          .add_extractor = [=](Graph& graph) { add_cifar_resnet(graph, blocks, build); }};
}

Architecture sized(std::string name, std::string summary, void (*add)(Graph&, Build), Build build) {
  return {std::move(name), std::move(summary), [=](Graph& graph) { add(graph, build); }};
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
      cifar_resnet("resnet10-cifar", {1, 1, 1, 1}, Build::kFull),
      cifar_resnet("resnet12-cifar", {2, 1, 1, 1}, Build::kFull),
      cifar_resnet("resnet18-cifar", {2, 2, 2, 2}, Build::kFull),
      sized("shufflenet-cifar", "1×1 stem; stages of 4, 8, 4 units in two groups", add_cifar_shufflenet, Build::kFull),
      sized("mobilenetv2-cifar", "3×3 stem; 17 inverted residual blocks", add_cifar_mobilenet, Build::kFull),
      cifar_resnet("resnet10-narrow", {1, 1, 1, 1}, Build::kNarrow),
      cifar_resnet("resnet12-narrow", {2, 1, 1, 1}, Build::kNarrow),
      sized("shufflenet-narrow", "1×1 stem, a third of the channels; stages of 2, 4, 2 units", add_cifar_shufflenet,
            Build::kNarrow),
      sized("mobilenetv2-narrow", "3×3 stem of stride 2, a quarter of the channels; 17 blocks", add_cifar_mobilenet,
            Build::kNarrow),
  };
  return all;
}

const std::vector<Group>& groups() {
  static const std::vector<Group> all{
      {"htcnn8", {"htcnn8-0", "htcnn8-1", "htcnn8-2", "htcnn8-3", "htcnn8-4", "htcnn8-5", "htcnn8-6", "htcnn8-7"}},
      {"htfe2", {"cnn4", "resnet18"}},
      {"htfe3", {"resnet10", "resnet18", "resnet34"}},
      {"rahfl4", {"resnet10-cifar", "resnet12-cifar", "shufflenet-cifar", "mobilenetv2-cifar"}},
      {"rahfl4-narrow", {"resnet10-narrow", "resnet12-narrow", "shufflenet-narrow", "mobilenetv2-narrow"}},
  };
  return all;
}

Graph build_network(const std::string& architecture, const Task& task) {
  const auto found = std::ranges::find(architectures(), architecture, &Architecture::name);
  if (found == architectures().end()) throw InputError("there is no architecture \"{}\"", architecture);
  Graph graph(task.hidden > 0 ? fmt::format("{}+{}", architecture, task.hidden) : architecture, task.input);
  found->add_extractor(graph);
  const int64_t own_width = graph.nodes().back().shape[0];
  const int64_t width = task.features == 0 ? own_width : task.features;
  if (task.mapping == Mapping::kLinear) {
    graph.add("mapping", layer::Linear{width});
  } else if (width != own_width) {
    graph.add("mapping", layer::Bins{.width = width, .maximum = task.mapping == Mapping::kMaximum});
  }
  graph.add_head(task.classes, task.hidden);
  return graph;
}

}  // namespace medley
