// An unpadded convolution, a ReLU and a 2×2 max pool as one op. The forward pass pools in registers and never stores
// the convolution's output. At most one of every four outputs gets a gradient, so the backward pass lists those and
// works on them alone.
#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "kernels/buffer.h"
#include "kernels/op.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv_block.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using NarrowTag = hn::CappedTag<float, 8>;
using Vector = hn::Vec<Tag>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int64_t kNarrowLanes = hn::MaxLanes(NarrowTag());
constexpr int kCorners = 4;                   // the outputs under one pooling window, which is a "cell"
constexpr int kCells = kLanes == 16 ? 2 : 1;  // per forward tile, as the registers allow
constexpr int kVectors = 2;
constexpr int64_t kPanel = kVectors * kLanes;  // output channels per forward tile

// One term of a weighted sum of windows.
struct Term {
  int32_t offset;
  float weight;
};

// A window is handled in pieces of one vector: to[to_pieces[p]…] += Σ weight · from[offset + from_pieces[p]…].
struct WindowSum {
  const float* from;
  const int32_t* from_pieces;
  float* to;
  const int32_t* to_pieces;
  std::span<const Term> terms;

  template <class D, int kPieces>
  HWY_INLINE void add(int64_t first) const {
    hn::Vec<D> sums[kPieces];
    const float* starts[kPieces];
    for (int p = 0; p < kPieces; ++p) {
      sums[p] = hn::Zero(D());
      starts[p] = from + from_pieces[first + p];
    }
    for (const Term& term : terms) {
      const auto weight = hn::Set(D(), term.weight);
      for (int p = 0; p < kPieces; ++p) sums[p] = hn::MulAdd(weight, hn::LoadU(D(), starts[p] + term.offset), sums[p]);
    }
    for (int p = 0; p < kPieces; ++p) {
      float* target = to + to_pieces[first + p];
      hn::StoreU(hn::Add(sums[p], hn::LoadU(D(), target)), D(), target);
    }
  }

  template <class D>
  void add_all(int64_t pieces) const {
    int64_t first = 0;
    for (; first + 10 <= pieces; first += 10) add<D, 10>(first);
    for (; first + 5 <= pieces; first += 5) add<D, 5>(first);
    for (; first < pieces; ++first) add<D, 1>(first);
  }
};

class ConvBlock : public Op {
 public:
  ConvBlock(const layer::Conv& conv, const OpSpec& spec)
      : size_(conv.window.size),
        depth_(spec.input[0]),
        channels_(conv.channels),
        line_(spec.input[2] * depth_),
        image_(count_of(spec.input)),
        narrow_(size_.w * depth_ <= kNarrowLanes),
        padded_line_(hwy::RoundUpTo(size_.w * depth_, narrow_ ? kNarrowLanes : kLanes)),
        filter_(size_.h * padded_line_),
        corners_{0, depth_, line_, line_ + depth_},
        weight_(spec.slots[0]),
        bias_(conv.bias ? spec.slots[1] : Slot{}),
        training_(spec.differentiable) {
    for (int64_t y = 0; y < spec.output[1]; ++y) {
      for (int64_t x = 0; x < spec.output[2]; ++x) cells_.push_back(2 * (y * line_ + x * depth_));
    }
    for (int64_t y = 0; y < size_.h; ++y) {
      for (int64_t i = 0; i < size_.w * depth_; ++i) {
        taps_.push_back(static_cast<int32_t>(y * line_ + i));
        places_.push_back(
            {.stored = (i % depth_ * size_.h + y) * size_.w + i / depth_, .filter = y * padded_line_ + i});
      }
      for (int64_t i = 0; i < padded_line_; i += narrow_ ? kNarrowLanes : kLanes) {
        image_pieces_.push_back(static_cast<int32_t>(y * line_ + i));
        filter_pieces_.push_back(static_cast<int32_t>(y * padded_line_ + i));
      }
    }
    const int64_t padded_channels = hwy::RoundUpTo(channels_, kPanel);
    panels_.reserve(padded_channels * std::ssize(taps_));
    biases_.reserve(padded_channels);
    filters_.reserve(channels_ * filter_);
    pack([](int64_t /*channel*/, const Place& /*place*/, float& /*weight*/) {});
  }

  void forward(const Flow& flow) override {
    if (!weight_.fused()) pack([](int64_t /*channel*/, const Place& /*place*/, float& /*weight*/) {});
    std::copy_n(bias_.value, bias_.count, biases_.data());
    const int64_t cells = std::ssize(cells_);
    if (training_) winners_.reserve(flow.n * cells * channels_);
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      for (int64_t channel = 0; channel < channels_; channel += kPanel) {
        int64_t cell = 0;
        for (; cell + kCells <= cells; cell += kCells) forward_tile<kCells>(flow, sample, cell, channel);
        if (cell < cells) forward_tile<1>(flow, sample, cell, channel);
      }
    }
  }

  void backward(const Flow& flow) override {
    std::fill_n(changes_.reserve(channels_ * filter_), channels_ * filter_, 0.0F);
    std::fill_n(bias_changes_.reserve(channels_), channels_, 0.0F);
    terms_.resize(std::max(std::ssize(cells_), kCorners * channels_));
    if (flow.in_gradient[0] != nullptr) std::fill_n(flow.in_gradient[0], flow.n * image_, 0.0F);
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      add_weight_gradient(flow, sample);
      if (flow.in_gradient[0] != nullptr) add_input_gradient(flow, sample);
    }
    if (bias_.value != nullptr) bias_.apply(bias_changes_.data());
    pack([&](int64_t channel, const Place& place, float& weight) {
      const float change = changes_.data()[channel * filter_ + place.filter];
      if (weight_.fused()) {
        weight -= weight_.rate * change;
      } else {
        weight_.gradient[&weight - weight_.value] = change;
      }
    });
  }

 private:
  // Where a tap's weight lies within one output channel: in PyTorch's layout, and in `filters_`.
  struct Place {
    int64_t stored;
    int64_t filter;
  };

  // Lets `visit` see or change each weight, and copies it into the forward and the backward layout.
  template <class Visit>
  void pack(const Visit& visit) {
    constexpr int64_t kTapsInCache = 64;
    const int64_t taps = std::ssize(taps_);
    for (int64_t first = 0; first < taps; first += kTapsInCache) {
      const int64_t end = std::min(taps, first + kTapsInCache);
      for (int64_t channel = 0; channel < channels_; ++channel) {
        float* stored = weight_.value + channel * taps;
        float* panel = panels_.data() + channel / kPanel * taps * kPanel + channel % kPanel;
        float* filter = filters_.data() + channel * filter_;
        for (int64_t tap = first; tap < end; ++tap) {
          const Place place = places_[tap];
          visit(channel, place, stored[place.stored]);
          panel[tap * kPanel] = filter[place.filter] = stored[place.stored];
        }
      }
    }
  }

  template <int kCount>
  HWY_INLINE void forward_tile(const Flow& flow, int64_t sample, int64_t cell, int64_t channel) const {
    const float* windows[kCount][kCorners];
    Vector sums[kCount][kVectors][kCorners];
    for (int c = 0; c < kCount; ++c) {
      for (int k = 0; k < kCorners; ++k) {
        windows[c][k] = flow.in[0] + sample * image_ + cells_[cell + c] + corners_[k];
        for (int v = 0; v < kVectors; ++v) sums[c][v][k] = hn::Load(Tag(), biases_.data() + channel + v * kLanes);
      }
    }
    const float* panel = panels_.data() + channel * std::ssize(taps_);
    for (const int64_t tap : taps_) {
      Vector weights[kVectors];
      for (int v = 0; v < kVectors; ++v) weights[v] = hn::Load(Tag(), panel + v * kLanes);
      panel += kPanel;
      for (int c = 0; c < kCount; ++c) {
        for (int k = 0; k < kCorners; ++k) {
          const Vector input = hn::Set(Tag(), windows[c][k][tap]);
          for (int v = 0; v < kVectors; ++v) sums[c][v][k] = hn::MulAdd(input, weights[v], sums[c][v][k]);
        }
      }
    }
    for (int c = 0; c < kCount; ++c) {
      for (int v = 0; v < kVectors; ++v) {
        const int64_t first = channel + v * kLanes;
        const int64_t at = (sample * std::ssize(cells_) + cell + c) * channels_ + first;
        if (first < channels_)
          pool(sums[c][v], flow.out + at, training_ ? winners_.data() + at : nullptr, channels_ - first);
      }
    }
  }

  // The first of equal corners wins, as in PyTorch.
  HWY_INLINE static void pool(const Vector (&corners)[kCorners], float* out, float* winners, int64_t count) {
    Vector best = corners[0];
    Vector winner = hn::Zero(Tag());
    for (int k = 1; k < kCorners; ++k) {
      const auto better = hn::Gt(corners[k], best);
      best = hn::IfThenElse(better, corners[k], best);
      winner = hn::IfThenElse(better, hn::Set(Tag(), static_cast<float>(k)), winner);
    }
    best = hn::IfThenZeroElse(hn::Lt(best, hn::Zero(Tag())), best);
    if (count >= kLanes) {
      hn::StoreU(best, Tag(), out);
      if (winners != nullptr) hn::StoreU(winner, Tag(), winners);
    } else {
      hn::StoreN(best, Tag(), out, count);
      if (winners != nullptr) hn::StoreN(winner, Tag(), winners, count);
    }
  }

  void add_windows(const WindowSum& sum) const {
    if (sum.terms.empty()) return;
    if (narrow_) {  // NOLINT(bugprone-branch-clone): the tags differ on wide vectors
      sum.add_all<NarrowTag>(std::ssize(image_pieces_));
    } else {
      sum.add_all<Tag>(std::ssize(image_pieces_));
    }
  }

  // A channel's gradient is the sum of the windows in which it won. The lanes past the end of a line are never used.
  void add_weight_gradient(const Flow& flow, int64_t sample) {
    const float* winners = winners_.data();
    Term* terms = terms_.data();
    for (int64_t channel = 0; channel < channels_; ++channel) {
      size_t count = 0;
      int64_t at = sample * std::ssize(cells_) * channels_ + channel;
      for (const int64_t cell : cells_) {
        terms[count] = {static_cast<int32_t>(cell + corners_[static_cast<int>(winners[at])]), flow.out_gradient[at]};
        count += flow.out[at] != 0 ? 1 : 0;
        at += channels_;
      }
      add_windows({.from = flow.in[0] + sample * image_,
                   .from_pieces = image_pieces_.data(),
                   .to = changes_.data() + channel * filter_,
                   .to_pieces = filter_pieces_.data(),
                   .terms = {terms, count}});
    }
    float* bias_changes = bias_changes_.data();
    for (int64_t cell = 0; cell < std::ssize(cells_); ++cell) {
      const int64_t at = (sample * std::ssize(cells_) + cell) * channels_;
      for (int64_t channel = 0; channel < channels_; ++channel) {
        const float gradient = flow.out_gradient[at + channel];
        bias_changes[channel] += flow.out[at + channel] != 0 ? gradient : 0;
      }
    }
  }

  // A window's gradient is the sum of the filters that won in it. Their lanes past the end of a line are zero.
  void add_input_gradient(const Flow& flow, int64_t sample) {
    const float* winners = winners_.data();
    Term* terms = terms_.data();
    int64_t at = sample * std::ssize(cells_) * channels_;
    for (const int64_t cell : cells_) {
      std::array<size_t, kCorners> counts{};
      for (int64_t channel = 0; channel < channels_; ++channel, ++at) {
        const auto k = static_cast<int>(winners[at]);
        terms[k * channels_ + counts[k]] = {static_cast<int32_t>(channel * filter_), flow.out_gradient[at]};
        counts[k] += flow.out[at] != 0 ? 1 : 0;
      }
      for (int k = 0; k < kCorners; ++k) {
        add_windows({.from = filters_.data(),
                     .from_pieces = filter_pieces_.data(),
                     .to = flow.in_gradient[0] + sample * image_ + cell + corners_[k],
                     .to_pieces = image_pieces_.data(),
                     .terms = {terms + k * channels_, counts[k]}});
      }
    }
  }

  Pair size_;
  int64_t depth_;        // input channels
  int64_t channels_;     // output channels
  int64_t line_;         // floats in a line of the input
  int64_t image_;        // floats in a sample of the input
  bool narrow_;          // whether a window's line fits half a vector
  int64_t padded_line_;  // floats in a window's line, rounded up to whole pieces
  int64_t filter_;       // floats in a window of such lines
  std::array<int64_t, kCorners> corners_;
  Slot weight_;
  Slot bias_;
  bool training_;

  // Offsets within an image or a filter.
  std::vector<int64_t> cells_;
  std::vector<int32_t> taps_;
  std::vector<Place> places_;
  std::vector<int32_t> image_pieces_;
  std::vector<int32_t> filter_pieces_;

  Buffer panels_;   // the weights as [channels / kPanel, taps, kPanel], for the forward pass
  Buffer filters_;  // the weights as [channels, lines, padded line], for the backward pass
  Buffer changes_;  // their gradient, laid out as filters_
  Buffer biases_;
  Buffer bias_changes_;
  Buffer winners_;  // for each output, the corner that it came from
  std::vector<Term> terms_;
};

std::unique_ptr<Op> make_block(const layer::Conv& conv, const OpSpec& spec) {
  return std::make_unique<ConvBlock>(conv, spec);
}

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(make_block);

bool fits_conv_block(const layer::Conv& conv, const layer::MaxPool& pool) {
  return conv.groups == 1 && conv.window == Window{.size = conv.window.size} && conv.dilation == Pair{1, 1} &&
         !pool.ceil && pool.window == Window{.size = {2, 2}, .stride = {2, 2}};
}

std::unique_ptr<Op> make_conv_block(const layer::Conv& conv, const OpSpec& spec) {
  return HWY_DYNAMIC_DISPATCH(make_block)(conv, spec);
}

}  // namespace medley::kernels
#endif
