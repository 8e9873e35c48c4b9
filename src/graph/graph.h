#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "core/array.h"

namespace medley {

/// A size along the height and the width of an image.
struct Pair {
  int64_t h;
  int64_t w;

  bool operator==(const Pair&) const = default;
};

/// How a convolution or a pool moves over an image.
struct Window {
  Pair size;
  Pair stride{1, 1};
  Pair padding{0, 0};

  bool operator==(const Window&) const = default;
};

/// The kinds of layer. Each computes what PyTorch's layer of that name does.
namespace layer {

struct Input {};
struct Conv {
  int64_t channels;
  Window window;
  int64_t groups = 1;
  bool bias = true;
};
struct BatchNorm {
  static constexpr double kMomentum = 0.1;
  static constexpr double kEpsilon = 1e-5;
};
struct Relu {};
struct MaxPool {
  Window window;
};
/// The padding counts as zeros.
struct AveragePool {
  Window window;
};
/// The mean of each channel: [C, H, W] to [C].
struct GlobalAverage {};
struct Flatten {};
struct Linear {
  int64_t width;
};
struct Add {};
/// The channels of two images, or the entries of two vectors, one after the other.
struct Concat {};
/// Takes the channels as `groups` rows, and reads them column by column.
struct Shuffle {
  int64_t groups;
};
/// Adaptive pooling of a vector of D entries. Output j covers the entries ⌊j·D/width⌋ … ⌈(j+1)·D/width⌉ − 1.
struct Bins {
  int64_t width;
  bool maximum = false;
};

// Generators alone have the next three, and only the torch executor runs them.

/// scale · tanh(x / scale).
struct Tanh {
  double scale = 1;
};
/// To twice the height and width, by the nearest pixel.
struct Upsample {};
struct GroupNorm {
  int64_t groups;
};

}  // namespace layer

using Layer = std::variant<layer::Input, layer::Conv, layer::BatchNorm, layer::Relu, layer::MaxPool, layer::AveragePool,
                           layer::GlobalAverage, layer::Flatten, layer::Linear, layer::Add, layer::Concat,
                           layer::Shuffle, layer::Bins, layer::Tanh, layer::Upsample, layer::GroupNorm>;

/// A tensor that a layer owns, and how it starts.
struct Parameter {
  enum class Start : uint8_t { kConstant, kUniform, kNormal };

  std::string name;
  Shape shape;
  Start start = Start::kConstant;
  double scale = 0;     ///< The constant, the bound of U(−scale, scale), or the standard deviation.
  bool trained = true;  ///< False for running statistics.

  bool operator==(const Parameter&) const = default;
};

struct Node {
  std::string name;
  Layer layer;
  std::vector<int> inputs;      ///< Earlier nodes.
  std::vector<int> parameters;  ///< Weight, bias, running mean and running variance: those that it has, in that order.
  Shape shape;                  ///< Its output for one sample.
  int64_t flops = 0;            ///< Of the forward pass for one sample, counting a multiply-add as two.
};

/// A classifier as data: layers in an order in which they can run, ending in features and a linear head. Node 0 is the
/// input. Adding a layer that does not fit its input is an InputError.
class Graph {
 public:
  static constexpr const char* kHeadWeight = "head.weight";
  static constexpr const char* kHeadBias = "head.bias";
  static constexpr int64_t kMaxParameters = 1'000'000'000;

  Graph(std::string name, Shape input);

  /// Adds a layer after the nodes `inputs`, and returns its node. Parameters start as PyTorch's do.
  int add(std::string name, Layer layer, std::vector<int> inputs);
  /// Adds a layer after the last one.
  int add(std::string name, Layer layer) { return add(std::move(name), layer, {last()}); }
  /// Makes the last node's weights start from He's normal distribution by fan-out, as torchvision's ResNets do.
  void start_last_from_fan_out();
  /// Takes the last node as the features, and adds the head: linear, or with a hidden layer of this width. In a graph
  /// without a head, the last node is both the features and the output.
  void add_head(int64_t classes, int64_t hidden = 0);

  const std::string& name() const { return name_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  int last() const { return static_cast<int>(nodes_.size()) - 1; }
  /// The node that feeds the head.
  int features() const { return features_ < 0 ? last() : features_; }
  int64_t feature_width() const { return nodes_[features()].shape[0]; }

  /// The number of trained values, the head's included.
  int64_t parameter_count() const;
  int64_t flops() const;
  bool has_batch_norm() const;

 private:
  std::string name_;
  std::vector<Node> nodes_;
  std::vector<Parameter> parameters_;
  int features_ = -1;
};

}  // namespace medley
