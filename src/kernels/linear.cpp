// The linear layer. At small batches its time goes in moving the weights, so each pass reads them once: the backward
// pass computes the input gradient and updates each weight in one sweep, and skips what a ReLU has zeroed.
#include <algorithm>
#include <array>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/op.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
// Tiles are as large as the registers allow: 32 with AVX-512, else 16.
constexpr bool kManyRegisters = kLanes == 16;
constexpr int kForwardRows = kManyRegisters ? 4 : 2;
constexpr int kForwardSamples = 5;
constexpr int kBackwardRows = kManyRegisters ? 6 : 2;
constexpr int kBackwardVectors = 2;
// The inputs of one sweep over the weights should stay in the level 2 cache.
constexpr int64_t kSweepFloats = 100'000;

HWY_INLINE void prefetch_to_level2(const float* address) { __builtin_prefetch(address, 0, 2); }

// `count` is how many floats are left in the row, which matters only in its tail.
template <bool kTail>
HWY_INLINE Vector load(const float* from, int64_t count) {
  return kTail ? hn::LoadN(Tag(), from, std::max<int64_t>(count, 0)) : hn::LoadU(Tag(), from);
}

template <bool kTail>
HWY_INLINE void store(Vector value, float* to, int64_t count) {
  if constexpr (kTail) {
    hn::StoreN(value, Tag(), to, std::max<int64_t>(count, 0));
  } else {
    hn::StoreU(value, Tag(), to);
  }
}

// Dot products of a few rows of weights with a few samples.
template <int kSamples>
struct ForwardTile {
  std::array<const float*, kForwardRows> rows;
  const float* inputs;
  int64_t width;
  Vector sums[kSamples][kForwardRows];

  template <bool kTail>
  HWY_INLINE void step(int64_t at) {
    Vector weights[kForwardRows];
    for (int r = 0; r < kForwardRows; ++r) weights[r] = load<kTail>(rows[r] + at, width - at);
    for (int s = 0; s < kSamples; ++s) {
      const Vector input = load<kTail>(inputs + s * width + at, width - at);
      for (int r = 0; r < kForwardRows; ++r) sums[s][r] = hn::MulAdd(weights[r], input, sums[s][r]);
    }
  }
};

// Weights of rows that are not in a cache yet, to be asked for bit by bit while a tile is computed.
struct Lookahead {
  const float* from;
  int vectors_a_step;
};

// One group of rows of the weights, with the samples that have a gradient in any of them.
struct RowGroup {
  std::array<const float*, kBackwardRows> weights;
  std::array<float*, kBackwardRows> targets;  // the weights again, or where their gradients go
  std::array<const float*, kBackwardRows> upcoming;
  struct Sample {
    int64_t offset;
    std::array<float, kBackwardRows> gradients;
  };
  std::vector<Sample> samples;
};

class Linear : public Op {
 public:
  explicit Linear(const OpSpec& spec)
      : width_(spec.input[0]),
        rows_(spec.output[0]),
        weight_(spec.slots[0]),
        bias_(spec.slots.size() > 1 ? spec.slots[1] : Slot{}) {}

  void forward(const Flow& flow) override {
    const int64_t sweep = std::max<int64_t>(kSweepFloats / width_ / kForwardSamples, 2) * kForwardSamples;
    for (int64_t first = 0; first < flow.n; first += sweep) {
      const int64_t end = std::min(flow.n, first + sweep);
      const int64_t tiles = hwy::DivCeil(end - first, kForwardSamples);
      const auto vectors_a_step = static_cast<int>(hwy::DivCeil(int64_t{kForwardRows}, tiles));
      for (int64_t row = 0; row < rows_; row += kForwardRows) {
        for (int64_t tile = 0; tile < tiles; ++tile) {
          const int64_t sample = first + tile * kForwardSamples;
          const int64_t ahead = row + kForwardRows + tile * vectors_a_step;
          const bool wanted = tile * vectors_a_step < kForwardRows && ahead + vectors_a_step <= rows_;
          const Lookahead next{weight_.value + (wanted ? ahead * width_ : 0), wanted ? vectors_a_step : 0};
          forward_tile<kForwardSamples>(flow, row, sample, end - sample, next);
        }
      }
    }
  }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] != nullptr) std::fill_n(flow.in_gradient[0], flow.n * width_, 0.0F);
    if (!weight_.fused()) std::fill_n(weight_.gradient, weight_.count, 0.0F);
    find_live_rows(flow);
    for (size_t first = 0; first < live_.size(); first += kBackwardRows) {
      gather_group(flow, first);
      if (flow.in_gradient[0] != nullptr) {
        sweep_group<true>(flow);
      } else {
        sweep_group<false>(flow);
      }
    }
    if (bias_.value == nullptr) return;
    float* sums = bias_gradient_.reserve(rows_);
    std::fill_n(sums, rows_, 0.0F);
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      for (int64_t row = 0; row < rows_; ++row) sums[row] += flow.out_gradient[sample * rows_ + row];
    }
    bias_.apply(sums);
  }

 private:
  template <int kSamples>
  void forward_tile(const Flow& flow, int64_t row, int64_t sample, int64_t samples, Lookahead next) const {
    if constexpr (kSamples > 1) {
      if (samples < kSamples) return forward_tile<kSamples - 1>(flow, row, sample, samples, next);
    }
    ForwardTile<kSamples> tile{.inputs = flow.in[0] + sample * width_, .width = width_};
    for (int r = 0; r < kForwardRows; ++r) tile.rows[r] = weight_.value + std::min(row + r, rows_ - 1) * width_;
    int64_t at = 0;
    for (; at + kLanes <= tile.width; at += kLanes) {
      tile.template step<false>(at);
      for (int v = 0; v < kForwardRows; ++v) {
        if (v < next.vectors_a_step) prefetch_to_level2(next.from + v * tile.width + at);
      }
    }
    if (at < width_) tile.template step<true>(at);
    for (int s = 0; s < kSamples; ++s) {
      for (int r = 0; r < kForwardRows; ++r) {
        const float sum = hn::ReduceSum(Tag(), tile.sums[s][r]);
        if (row + r < rows_)
          flow.out[(sample + s) * rows_ + row + r] = bias_.value != nullptr ? sum + bias_.value[row + r] : sum;
      }
    }
  }

  // Rows with no gradient need no work. Sorting the others by which samples reach them puts like rows in one group,
  // and the group then skips the samples that reach none of its rows.
  void find_live_rows(const Flow& flow) {
    live_.resize(rows_);
    for (int64_t row = 0; row < rows_; ++row) live_[row] = {0, row};
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      const float* gradients = flow.out_gradient + sample * rows_;
      const uint64_t bit = uint64_t{1} << (sample % 64);
      for (int64_t row = 0; row < rows_; ++row) live_[row].first |= gradients[row] != 0 ? bit : 0;
    }
    std::erase_if(live_, [](const auto& row) { return row.first == 0; });
    std::ranges::sort(live_);
  }

  void gather_group(const Flow& flow, size_t first) {
    const size_t count = std::min<size_t>(kBackwardRows, live_.size() - first);
    float* spare = spare_row_.reserve(width_);  // stands in for the rows that the last group lacks
    for (size_t r = 0; r < kBackwardRows; ++r) {
      const int64_t offset = r < count ? live_[first + r].second * width_ : 0;
      float* target = weight_.fused() ? weight_.value : weight_.gradient;
      group_.weights[r] = r < count ? weight_.value + offset : spare;
      group_.targets[r] = r < count ? target + offset : spare;
      const size_t later = first + kBackwardRows + r;
      group_.upcoming[r] = later < live_.size() ? weight_.value + live_[later].second * width_ : spare;
    }
    group_.samples.clear();
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      RowGroup::Sample entry{.offset = sample * width_};
      bool reached = false;
      for (size_t r = 0; r < count; ++r) {
        entry.gradients[r] = flow.out_gradient[sample * rows_ + live_[first + r].second];
        reached |= entry.gradients[r] != 0;
      }
      if (reached) group_.samples.push_back(entry);
    }
  }

  template <bool kInputGradient>
  void sweep_group(const Flow& flow) const {
    constexpr int64_t kColumns = kBackwardVectors * kLanes;
    int64_t at = 0;
    for (; at + kColumns <= width_; at += kColumns) backward_tile<kInputGradient, false>(flow, at);
    if (at < width_) backward_tile<kInputGradient, true>(flow, at);
  }

  template <bool kInputGradient, bool kTail>
  HWY_INLINE void backward_tile(const Flow& flow, int64_t at) const {
    const int64_t left = width_ - at;
    const float* inputs = flow.in[0] + at;
    float* input_gradients = kInputGradient ? flow.in_gradient[0] + at : nullptr;
    Vector weights[kBackwardRows][kBackwardVectors];
    Vector changes[kBackwardRows][kBackwardVectors];
    for (int r = 0; r < kBackwardRows; ++r) {
      for (int64_t v = 0; v < kBackwardVectors; ++v) {
        weights[r][v] = load<kTail>(group_.weights[r] + at + v * kLanes, left - v * kLanes);
        changes[r][v] = hn::Zero(Tag());
        if (v * kLanes % 16 == 0) prefetch_to_level2(group_.upcoming[r] + at + v * kLanes);
      }
    }
    for (const RowGroup::Sample& sample : group_.samples) {
      Vector input[kBackwardVectors];
      Vector sum[kBackwardVectors];
      for (int64_t v = 0; v < kBackwardVectors; ++v) {
        input[v] = load<kTail>(inputs + sample.offset + v * kLanes, left - v * kLanes);
        if (kInputGradient) sum[v] = load<kTail>(input_gradients + sample.offset + v * kLanes, left - v * kLanes);
      }
      for (int r = 0; r < kBackwardRows; ++r) {
        const Vector gradient = hn::Set(Tag(), sample.gradients[r]);
        for (int v = 0; v < kBackwardVectors; ++v) {
          changes[r][v] = hn::MulAdd(gradient, input[v], changes[r][v]);
          if (kInputGradient) sum[v] = hn::MulAdd(gradient, weights[r][v], sum[v]);
        }
      }
      for (int64_t v = 0; kInputGradient && v < kBackwardVectors; ++v) {
        store<kTail>(sum[v], input_gradients + sample.offset + v * kLanes, left - v * kLanes);
      }
    }
    store_changes<kTail>(weights, changes, at);
  }

  template <bool kTail>
  HWY_INLINE void store_changes(const Vector (&weights)[kBackwardRows][kBackwardVectors],
                                const Vector (&changes)[kBackwardRows][kBackwardVectors], int64_t at) const {
    const int64_t left = width_ - at;
    const bool fused = weight_.fused();
    const Vector rate = hn::Set(Tag(), weight_.rate);
    for (int r = 0; r < kBackwardRows; ++r) {
      for (int64_t v = 0; v < kBackwardVectors; ++v) {
        store<kTail>(fused ? hn::NegMulAdd(rate, changes[r][v], weights[r][v]) : changes[r][v],
                     group_.targets[r] + at + v * kLanes, left - v * kLanes);
      }
    }
  }

  int64_t width_;
  int64_t rows_;
  Slot weight_;
  Slot bias_;
  std::vector<std::pair<uint64_t, int64_t>> live_;  // the samples that reach a row, as bits, and the row
  RowGroup group_{};
  Buffer spare_row_;
  Buffer bias_gradient_;
};

std::unique_ptr<Op> make_linear(const OpSpec& spec) { return std::make_unique<Linear>(spec); }

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(make_linear);

std::unique_ptr<Op> make_op(const layer::Linear& /*linear*/, const OpSpec& spec) {
  return HWY_DYNAMIC_DISPATCH(make_linear)(spec);
}

}  // namespace medley::kernels
#endif
