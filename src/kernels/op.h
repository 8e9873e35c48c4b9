#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/buffer.h"
#include "medley/graph.h"
#include "medley/random.h"

namespace medley::kernels {

/// A parameter, in PyTorch's layout, and what becomes of its gradient.
struct Slot {
  float* value = nullptr;
  float* gradient = nullptr;  ///< Where to store it. If null, the value takes a step of SGD instead.
  float rate = 0;
  int64_t count = 0;
  bool learns = false;  ///< If not, it has no gradient and its rate is 0.

  bool fused() const { return gradient == nullptr; }
  /// Stores a finished gradient, or steps by it.
  void apply(const float* finished) const;
};

class Normaliser;

/// What an op is built from.
struct OpSpec {
  Shape input;                  ///< Of one sample, as the graph gives it.
  Shape output;                 ///< Likewise.
  std::vector<int64_t> widths;  ///< The channels of each input.
  int node = 0;
  std::vector<Slot> slots;
  bool training = false;        ///< Batch norm uses the batch's statistics, and dropout drops.
  bool differentiable = false;  ///< A backward pass follows each forward pass, and may change the weights.
  bool bfloat16 = false;        ///< Products may round their factors to it.
  bool relu = false;            ///< A sum ends with a ReLU. Other ops are never asked to.
};

/// One batch's way through an op. Images are stored [n, height, width, channels], and all pointers are from Buffers.
struct Flow {
  int64_t n = 0;
  const Stream* draws = nullptr;  ///< Of this forward pass.
  std::vector<const float*> in;
  /// For each input, the batch norm that is still to be applied to it, or null. See read().
  std::vector<const Normaliser*> pending;
  float* out = nullptr;
  float* out_gradient = nullptr;    ///< The op may overwrite it.
  std::vector<float*> in_gradient;  ///< To be overwritten. Null where nobody needs it.

  /// `count` values of an input from `at`, where a sample begins. A pending batch norm is applied to them in `room`.
  const float* read(size_t input, int64_t at, int64_t count, Scratch& room) const;
};

/// One or more layers, tuned for the CPU. An op may keep copies of its weights in layouts of its own, so while it
/// exists the weights may be changed from outside only if it stores its gradients.
class Op {
 public:
  virtual ~Op() = default;
  virtual void forward(const Flow& flow) = 0;
  /// Follows a forward pass of the same batch.
  virtual void backward(const Flow& flow) = 0;
  /// Brings the slots up to date with the fused updates that its own copies have had.
  virtual void write_back() noexcept {}
  /// Whether backward() leaves the first input's gradient in the place of the output's.
  virtual bool passes_gradient_on() const { return false; }
};

/// An op that nothing before it can learn through.
class ForwardOp : public Op {
 public:
  /// Throws RunError.
  void backward(const Flow& flow) final;
};

std::unique_ptr<Op> make_op(const layer::Conv& conv, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Relu& relu, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::GroupNorm& norm, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::LayerNorm& norm, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Tanh& tanh, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Activation& activation, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Dropout& dropout, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Upsample& upsample, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::MaxPool& pool, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::AveragePool& pool, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::GlobalAverage& average, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Flatten& flatten, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Linear& linear, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Add& add, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Concat& concat, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Shuffle& shuffle, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Bins& bins, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Resize& resize, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Patches& patches, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::MirrorMean& mean, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::Moments& moments, const OpSpec& spec);
std::unique_ptr<Op> make_op(const layer::BagOfWords& bag, const OpSpec& spec);
/// Takes images as PyTorch lays them out, [n, channels, height, width]. Its input need not be a Buffer.
std::unique_ptr<Op> make_op(const layer::Input& input, const OpSpec& spec);

/// A convolution that also gathers the statistics for `norm`, which its readers then apply. Its backward pass starts
/// from the gradient behind `norm`.
std::unique_ptr<Op> make_normalised_conv(const layer::Conv& conv, const OpSpec& spec, Normaliser& norm);
/// A convolution, a ReLU and a 2×2 max pool of stride 2. `spec.output` is the convolution's.
std::unique_ptr<Op> make_pooled_conv(const layer::Conv& conv, const OpSpec& spec);
/// Batch norm on its own.
std::unique_ptr<Op> make_batch_norm(const OpSpec& spec, Normaliser& norm);

/// An embedding and the Summary that takes its mean.
std::unique_ptr<Op> make_mean_embedding(const layer::Embedding& embedding, const OpSpec& spec);

}  // namespace medley::kernels
