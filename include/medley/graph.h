// A network as data: its layers, their shapes and their parameters.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "medley/array.h"

namespace medley {

struct Program;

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

/// The kinds of layer. Each computes what PyTorch's layer of that name does, and its parameters, listed here in their
/// order, have PyTorch's layout and are called NODE.ROLE. One sample is a vector [D], an image [C, H, W] or a sequence
/// [L, D].
namespace layer {

struct Input {};
/// weight, and perhaps bias.
struct Conv {
  int64_t channels;
  Window window;
  int64_t groups = 1;
  bool bias = true;
  Pair dilation{1, 1};
};
/// Of a vector or an image: weight, bias, running_mean, running_var.
struct BatchNorm {
  double epsilon = 1e-5;
  double momentum = 0.1;
};
/// Of an image: weight and bias, each [C].
struct GroupNorm {
  int64_t groups;
  double epsilon = 1e-5;
};
/// Of a vector, or of each position of a sequence: weight and bias, each [D].
struct LayerNorm {
  double epsilon = 1e-5;
};
struct Relu {};
/// scale · tanh(x / scale).
struct Tanh {
  double scale = 1;
};
/// Another function of each value. GELU is the exact one, by erf.
struct Activation {
  enum class Function : uint8_t { kRelu6, kLeakyRelu, kGelu, kSilu, kSigmoid };

  Function function;
  double slope = 0.01;  ///< The leaky ReLU's, below zero.
};
/// Outside training it changes nothing.
struct Dropout {
  double rate;
  bool channels = false;  ///< Drop an image's channels whole.
};
struct MaxPool {
  Window window;
  bool ceil = false;  ///< A last window may overhang the bottom and the right, even if it is the only one.
};
/// The padding counts as zeros.
struct AveragePool {
  Window window;
};
/// The mean of each channel: [C, H, W] to [C].
struct GlobalAverage {};
/// To twice the height and width, by the nearest pixel.
struct Upsample {};
struct Flatten {};
/// Of a vector, or of each position of a sequence: weight, and perhaps bias.
struct Linear {
  int64_t width;
  bool bias = true;
};
/// The sum of two inputs of one shape.
struct Add {};
/// The channels of two or more images, or the entries of as many vectors, one after the other.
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

// The next five are for fixed feature maps. The cpu executor has no backward pass for them.

/// Bicubic interpolation, with no antialiasing.
struct Resize {
  Pair size;
};
/// Coates and Ng's features. Each square patch gives r = weight · patch / √(its variance + epsilon) + bias, and neither
/// parameter is trained. The output's channels are the root of the pooled mean of max(0, r − threshold) for each
/// filter, and then the same of −r.
struct Patches {
  int64_t filters;
  int64_t size;
  Pair pool;
  Pair pool_stride;
  double threshold = 0.5;
  double epsilon = 1e-3;
};
/// The mean of channel 2i and of channel 2i + 1 flipped from left to right: [2C, H, W] to [C, H, W].
struct MirrorMean {};
/// [C, H, W] to [2C]: each channel's ½ ln(variance + epsilon), and then each one's mean.
struct Moments {
  bool positives = false;  ///< In place of the mean, the share of its values that are above 0.
  double epsilon = 1e-4;
};
/// The graph's input, [L] ids held as float32, to [vocabulary]: 1 for each id that it holds, but for the padding's 0.
struct BagOfWords {
  int64_t vocabulary;
};

// The rest make or take sequences, and most need the torch executor. A graph that begins with an Embedding reads
// text. A sample's length is then the number of its ids that are not 0, or 1 if there are none, and the positions from
// there on are padding: no output depends on them. In other graphs every position counts.

/// The graph's input, [L] ids held as float32, to scale · weight[id]. weight is [vocabulary, width]. Nothing else but a
/// BagOfWords reads the ids.
struct Embedding {
  int64_t vocabulary;
  int64_t width;
  double scale = 1;
};
/// An image's pixels, row by row: [C, H, W] to [H·W, C].
struct Tokens {};
/// Puts a learnt vector first: [L, D] to [L + 1, D]. Its one parameter is [1, 1, D] and is called as the node is.
struct ClassToken {};
/// Adds a vector to each position p. If learnt, the one parameter is [1, L, D] and is called as the node is. Otherwise
/// entries 2i and 2i + 1 are the sine and cosine of p / 10000^(2i/D), which `sinusoids` gives.
struct Positions {
  bool learnt = false;
};
/// Multi-head self-attention: in_proj_weight [3D, D] (query, key, value), in_proj_bias, out_proj.weight, out_proj.bias.
/// No position attends to padding.
struct Attention {
  int64_t heads;
  double dropout = 0;  ///< Of the attention weights, in training.
};
/// One layer, from a state of zeros: weight_ih_l0, weight_hh_l0, bias_ih_l0, bias_hh_l0, and if bidirectional the same
/// with _reverse. That direction starts from the last position before the padding. The output is [L, width], with the
/// two directions side by side if there are two.
struct Recurrent {
  enum class Cell : uint8_t { kLstm, kGru };

  Cell cell;
  int64_t width;
  bool bidirectional = false;
  bool last = false;  ///< The output is a vector: that of each direction's final step.
};
/// [L, D] to [D]: the mean of the positions before the padding, or the first position.
struct Summary {
  bool first = false;
};

/// A list of libtorch's operators, which torch.export traced. It takes any number of inputs. A parameter that has the
/// name of an earlier layer's is that very one.
struct Traced {
  std::shared_ptr<const Program> program;
  std::string prefix;  ///< Of its parameters' names.
};
/// Gives its input unchanged, and adds scale · up · down to a matrix of the layer that made that input (Hu et al.,
/// 2022). Its parameters are down [rank, columns] and up [rows, rank], which starts from zeros.
struct Adapter {
  int64_t parameter;  ///< Which of that layer's.
  int64_t rank;
  double scale = 1;
};

}  // namespace layer

using Layer =
    std::variant<layer::Input, layer::Conv, layer::BatchNorm, layer::GroupNorm, layer::LayerNorm, layer::Relu,
                 layer::Tanh, layer::Activation, layer::Dropout, layer::MaxPool, layer::AveragePool,
                 layer::GlobalAverage, layer::Upsample, layer::Flatten, layer::Linear, layer::Add, layer::Concat,
                 layer::Shuffle, layer::Bins, layer::Embedding, layer::Tokens, layer::ClassToken, layer::Positions,
                 layer::Attention, layer::Recurrent, layer::Summary, layer::Resize, layer::Patches, layer::MirrorMean,
                 layer::Moments, layer::BagOfWords, layer::Traced, layer::Adapter>;

/// What layer::Positions adds unless it is learnt: float32 [length, width].
Array sinusoids(int64_t length, int64_t width);

/// A tensor that a layer owns, and how it starts.
struct Parameter {
  enum class Start : uint8_t { kConstant, kUniform, kNormal };

  std::string name;
  Shape shape;
  Start start = Start::kConstant;
  double scale = 0;     ///< The constant, the bound of U(−scale, scale), or the standard deviation.
  bool trained = true;  ///< False for running statistics, and for what is frozen.
  bool frozen = false;  ///< It never changes, so it is neither sent nor saved with a run.

  bool operator==(const Parameter&) const = default;
};

struct Node {
  std::string name;  ///< Nodes without parameters may share one.
  Layer layer;
  std::vector<int> inputs;      ///< Earlier nodes.
  std::vector<int> parameters;  ///< In the order that its kind lists them.
  Shape shape;                  ///< Its output for one sample.
  int64_t flops = 0;            ///< Of the forward pass for one sample, counting a multiply-add as two.
  bool frozen = false;          ///< All of its parameters are, and it runs as in inference even in training.
};

/// A classifier as data: layers in an order in which they can run, ending in features and a linear head. Node 0 is the
/// input. Adding a layer that does not fit its input, or whose settings make no sense, is an InputError, so whatever a
/// Graph holds can run.
class Graph {
 public:
  static constexpr const char* kHeadWeight = "head.weight";
  static constexpr const char* kHeadBias = "head.bias";
  static constexpr int64_t kMaxParameters = 1'000'000'000;
  /// What one layer may make of one sample.
  static constexpr int64_t kMaxValues = 250'000'000;

  Graph(std::string name, Shape input);

  /// Adds a layer after the nodes `inputs`, and returns its node. Parameters start as PyTorch's do.
  int add(std::string name, Layer layer, std::vector<int> inputs);
  /// Adds a layer after the last one.
  int add(std::string name, Layer layer) { return add(std::move(name), std::move(layer), {last()}); }
  /// Changes how one of the last node's parameters starts.
  void start_last(size_t which, Parameter::Start start, double scale);
  /// Makes the last node's weights start from He's normal distribution by fan-out, as torchvision's ResNets do.
  void start_last_from_fan_out();
  /// Freezes one of the last node's parameters, or all of that node.
  void freeze_last(size_t which);
  void freeze_last();
  /// Records where the frozen values come from, so that two graphs with different ones are not taken for the same.
  void set_frozen_source(std::string hash) { frozen_source_ = std::move(hash); }
  /// Takes the last node as the features.
  void mark_features() { features_ = last(); }
  /// Does that, and adds the head: linear, or with a hidden layer of this width. In a graph without a head, the last
  /// node is both the features and the output.
  void add_head(int64_t classes, int64_t hidden = 0);

  const std::string& name() const { return name_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// Where in parameters() the one of this name is.
  std::optional<int> find_parameter(const std::string& name) const;
  int last() const { return static_cast<int>(nodes_.size()) - 1; }
  /// The node that feeds the head.
  int features() const { return features_ < 0 ? last() : features_; }
  int64_t feature_width() const { return nodes_[features()].shape[0]; }

  /// The number of trained values, the head's included.
  int64_t parameter_count() const { return parameter_count_; }
  int64_t flops() const;
  /// Whether it has a batch norm that is not frozen.
  bool has_batch_norm() const;
  const std::string& frozen_source() const { return frozen_source_; }
  /// Where in parameters() the matrix is that an Adapter with this input changes. Throws InputError if there is none.
  int adapted_by(const layer::Adapter& adapter, int input) const;
  /// Whether it begins with an Embedding.
  bool reads_text() const;

 private:
  std::string name_;
  std::vector<Node> nodes_;
  std::vector<Parameter> parameters_;
  std::map<std::string, int> parameter_places_;
  int64_t parameter_count_ = 0;
  int features_ = -1;
  std::string frozen_source_;
};

using Networks = std::vector<std::shared_ptr<const Graph>>;

}  // namespace medley
