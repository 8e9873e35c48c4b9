// Any convolution, with the batch norm or the pooling after it. It takes a batch in pieces that stay in the cache, and
// keeps its weights in panels from step to step. An Algorithm does the arithmetic.
#include "kernels/conv/algorithm.h"
#include "kernels/layers/elementwise.h"
#include "kernels/layers/maxima.h"
#include "kernels/layers/normaliser.h"
#include "kernels/op.h"

namespace medley::kernels {
namespace {

bool is_depthwise(const Geometry& geometry) {
  const layer::Conv& conv = geometry.conv();
  return conv.groups > 1 && conv.groups == conv.channels && conv.groups == geometry.input()[0];
}

Panels panels_for(const Geometry& geometry) {
  const layer::Conv& conv = geometry.conv();
  const int64_t groups = is_depthwise(geometry) ? 1 : conv.groups;
  return {.groups = groups,
          .channels = conv.channels / groups,
          .depth = geometry.input()[0] / conv.groups,
          .taps = conv.window.size.h * conv.window.size.w,
          .live_taps = geometry.live_taps()};
}

class Conv : public Op {
 public:
  Conv(const layer::Conv& conv, const OpSpec& spec, Normaliser* norm, bool pooled)
      : geometry_(conv, spec.input, spec.output),
        layout_(panels_for(geometry_)),
        channels_(conv.channels),
        in_size_(count_of(spec.input)),
        out_size_(count_of(spec.output)),
        pooled_size_(pooled ? channels_ * (spec.output[1] / 2) * (spec.output[2] / 2) : 0),
        weight_(spec.slots[0]),
        bias_(conv.bias ? spec.slots[1] : Slot{}),
        norm_(norm),
        differentiable_(spec.differentiable),
        bfloat16_(spec.bfloat16) {}

  void forward(const Flow& flow) override {
    if (flow.n == 0) return;
    if (batch_ == 0 || !weight_.fused()) layout_.pack(weight_.value, panels_.reserve(layout_.size()));
    // In inference one plan may serve several clients, and what one gets must not depend on those before it.
    constexpr int64_t kUsualInference = 128;
    if (const int64_t batch = differentiable_ ? flow.n : kUsualInference; batch > 2 * batch_) plan_for(batch);
    Scratch room;
    const float* weights = forward_weights(room);
    float* winners = differentiable_ ? winners_.reserve(flow.n * pooled_size_) : nullptr;
    const Pieces pieces(flow.n, algorithm_->piece());
    if (norm_ != nullptr) norm_->begin(pieces.hands());
    pieces.for_each([&](int64_t hand, int64_t first, int64_t n) {
      Scratch rooms[2];
      float* out = pooled_size_ > 0 ? rooms[0].reserve(n * out_size_) : flow.out + first * out_size_;
      algorithm_->forward(weights, flow.read(0, first * in_size_, n * in_size_, rooms[1]), out, n);
      if (const int64_t at = first * pooled_size_; pooled_size_ > 0) {
        return pool_rectified(geometry_.output(), n, out, bias_.value, flow.out + at,
                              winners != nullptr ? winners + at : nullptr);
      }
      if (bias_.value != nullptr) add_to_rows(bias_.value, channels_, out, n * out_size_);
      if (norm_ != nullptr) norm_->measure(hand, out, n * out_size_);
    });
    if (norm_ != nullptr) norm_->settle(flow.n * out_size_);
  }

  void backward(const Flow& flow) override {
    if (norm_ != nullptr) norm_->learn(flow.out, flow.out_gradient, flow.n * out_size_);
    if (!weight_.learns && flow.in_gradient[0] == nullptr) return;
    Scratch weights_room;
    Scratch sums_room;
    Scratch bias_room;
    const float* weights =
        flow.in_gradient[0] != nullptr ? algorithm_->for_backward(panels_.data(), weights_room) : nullptr;

    // Each hand has sums of its own, which must stay small beside the work. One piece can update the panels itself.
    const int64_t transformed = algorithm_->transformed_size();
    const int64_t size = transformed > 0 ? transformed : layout_.size();
    const int64_t affordable = flow.n * (in_size_ + out_size_) / (8 * size + 1);
    const Pieces pieces(flow.n, algorithm_->piece(), std::min(affordable, Pieces::kMostHands));
    const bool in_place = weight_.fused() && transformed == 0 && pieces.count() == 1;
    const bool overwritten = transformed > 0 && pieces.hands() == 1;
    float* sums = in_place && weight_.learns ? panels_.data() : nullptr;
    if (weight_.learns && !in_place)
      sums = overwritten ? sums_room.reserve(size) : sums_room.zeroed(pieces.hands() * size);
    float* bias_sums = bias_.learns ? bias_room.zeroed(pieces.hands() * channels_) : nullptr;

    pieces.for_each([&](int64_t hand, int64_t first, int64_t n) {
      Scratch rooms[2];
      const float* gradient = own_gradient(flow, first, n, rooms[0]);
      if (bias_sums != nullptr) add_bias_gradient(flow, gradient, first, n, bias_sums + hand * channels_);
      algorithm_->backward({.n = n,
                            .out_gradient = gradient,
                            .weights = weights,
                            .in_gradient = weights != nullptr ? flow.in_gradient[0] + first * in_size_ : nullptr,
                            .in = sums != nullptr ? flow.read(0, first * in_size_, n * in_size_, rooms[1]) : nullptr,
                            .sums = sums != nullptr ? sums + hand * size : nullptr,
                            .scale = in_place ? -weight_.rate : 1,
                            .fresh = overwritten && first == 0});
    });

    if (bias_sums != nullptr) bias_.apply(added(bias_sums, pieces.hands(), channels_));
    if (sums != nullptr && !in_place) finish(added(sums, pieces.hands(), size));
    ahead_ = weight_.learns && weight_.fused();
  }

  void write_back() noexcept override {
    if (std::exchange(ahead_, false)) layout_.unpack(panels_.data(), weight_.value);
  }

 private:
  void plan_for(int64_t batch) {
    batch_ = batch;
    const Problem problem{geometry_, layout_, batch, differentiable_, bfloat16_};
    algorithm_ = is_depthwise(geometry_) ? make_depthwise(problem) : make_winograd(problem);
    if (!algorithm_) algorithm_ = make_direct(problem);
    fixed_weights_ = nullptr;
  }

  const float* forward_weights(Scratch& room) {
    if (weight_.learns) return algorithm_->for_forward(panels_.data(), room);
    if (fixed_weights_ == nullptr) {
      fixed_weights_ = algorithm_->for_forward(panels_.data(), room);
      fixed_room_ = room.keep();
    }
    return fixed_weights_;
  }

  // The gradient at the convolution's own output, for one piece.
  const float* own_gradient(const Flow& flow, int64_t first, int64_t n, Scratch& room) const {
    if (pooled_size_ == 0 && norm_ == nullptr) return flow.out_gradient + first * out_size_;
    float* gradient = room.reserve(n * out_size_);
    if (norm_ != nullptr) {
      norm_->pass_back(flow.out + first * out_size_, flow.out_gradient + first * out_size_, gradient, n * out_size_);
    } else {
      const int64_t at = first * pooled_size_;
      spread_pooled(geometry_.output(), n, flow.out_gradient + at, winners_.data() + at, gradient);
    }
    return gradient;
  }

  // Behind a pool there are four times fewer values to add.
  void add_bias_gradient(const Flow& flow, const float* gradient, int64_t first, int64_t n, float* sums) const {
    if (pooled_size_ == 0) return sum_rows(gradient, n * out_size_, sums, channels_);
    float* pooled = flow.out_gradient + first * pooled_size_;
    relu_backward(winners_.data() + first * pooled_size_, pooled, pooled, n * pooled_size_);
    sum_rows(pooled, n * pooled_size_, sums, channels_);
  }

  static const float* added(float* sums, int64_t hands, int64_t size) {
    sum_rows(sums + size, (hands - 1) * size, sums, size);
    return sums;
  }

  // Steps by the gradient, or stores it.
  void finish(const float* sums) {
    const bool transformed = algorithm_->transformed_size() > 0;
    if (weight_.fused()) {
      if (transformed) return algorithm_->add_transformed(sums, -weight_.rate, panels_.data());
      return add_scaled(sums, -weight_.rate, panels_.data(), layout_.size());
    }
    Scratch room;
    if (transformed) {
      float* gradient = room.zeroed(layout_.size());
      algorithm_->add_transformed(sums, 1, gradient);
      sums = gradient;
    }
    if (std::ssize(layout_.live_taps) < layout_.taps) std::fill_n(weight_.gradient, weight_.count, 0.0F);
    layout_.unpack(sums, weight_.gradient);
  }

  Geometry geometry_;
  Panels layout_;
  int64_t channels_;
  int64_t in_size_;
  int64_t out_size_;
  int64_t pooled_size_;  // 0 unless it pools
  Slot weight_;
  Slot bias_;
  Normaliser* norm_;
  bool differentiable_;
  bool bfloat16_;

  int64_t batch_ = 0;  // that the algorithm was chosen for
  std::unique_ptr<Algorithm> algorithm_;
  Buffer panels_;
  bool ahead_ = false;                    // whether the panels have had updates that the slot has not
  const float* fixed_weights_ = nullptr;  // for the forward pass, if they do not learn
  Buffer fixed_room_;
  Buffer winners_;
};

}  // namespace

int64_t Problem::piece(int64_t weights, int64_t uses) const {
  constexpr int64_t kEnoughUses = 256;
  constexpr int64_t kMostValues = int64_t{1} << 28U;  // Offsets within a piece have 32 bits.
  const int64_t values = count_of(geometry.input()) + count_of(geometry.output());
  const int64_t worthwhile = std::min(4 * weights / values, kEnoughUses / uses);
  const int64_t wanted = std::max({kCachedValues / values, std::min(worthwhile, kMostValues / values), int64_t{1}});
  // A batch that is not much larger is better left whole. It may have one more sample than the first.
  return 2 * batch <= 3 * wanted ? batch + 1 : wanted;
}

std::unique_ptr<Op> make_op(const layer::Conv& conv, const OpSpec& spec) {
  return std::make_unique<Conv>(conv, spec, nullptr, false);
}

std::unique_ptr<Op> make_normalised_conv(const layer::Conv& conv, const OpSpec& spec, Normaliser& norm) {
  return std::make_unique<Conv>(conv, spec, &norm, false);
}

std::unique_ptr<Op> make_pooled_conv(const layer::Conv& conv, const OpSpec& spec) {
  return std::make_unique<Conv>(conv, spec, nullptr, true);
}

}  // namespace medley::kernels
