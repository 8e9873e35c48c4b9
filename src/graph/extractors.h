// The families of network. Each function adds layers to a graph, up to a flat vector of features.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace medley {

/// Blocks of 5×5 convolution, ReLU and pooling, then linear layers with ReLU.
void add_cnn(Graph& graph, const std::vector<int64_t>& channels, const std::vector<int64_t>& widths);

/// torchvision's ResNet, with its names and its initialisation. `blocks` counts the basic blocks of each stage.
void add_resnet(Graph& graph, const std::vector<int>& blocks);

/// The size of a network made for 32×32 images.
enum class Build : uint8_t {
  kFull,    ///< As in RAHFL's paper.
  kNarrow,  ///< About a quarter of the channels, and where the stem is 3×3 it has stride 2.
};

void add_cifar_resnet(Graph& graph, const std::vector<int>& blocks, Build build);
void add_cifar_shufflenet(Graph& graph, Build build);
void add_cifar_mobilenet(Graph& graph, Build build);

}  // namespace medley
