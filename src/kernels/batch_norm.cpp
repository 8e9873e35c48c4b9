// Batch norm, with the ReLU that may follow it. With channels last a batch is a matrix with a column for each channel.
// It is walked in "lines" of several rows, whose length is a whole number of vectors however few the channels are, and
// every per-channel figure is repeated to that length.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "kernels/op.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/batch_norm.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using Line = std::vector<float>;

constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr int64_t kLinesInFloat32 = 64;  // Sums over more than this many go on in float64.

// One vector of a batch.
template <bool kTail>
struct Place {
  int64_t at;      // in the batch
  int64_t column;  // in its line
  int64_t left;    // values up to the end of the batch

  HWY_INLINE Vector in(const float* batch) const {
    return kTail ? hn::LoadN(Tag(), batch + at, left) : hn::LoadU(Tag(), batch + at);
  }
  HWY_INLINE Vector of(const Line& line) const { return hn::LoadU(Tag(), line.data() + column); }
  // The batch less a line, and zero past its end.
  HWY_INLINE Vector centred(const float* batch, const Line& line) const {
    const Vector difference = hn::Sub(in(batch), of(line));
    return kTail ? hn::IfThenElseZero(hn::FirstN(Tag(), left), difference) : difference;
  }
  HWY_INLINE void put(Vector value, float* batch) const {
    if constexpr (kTail) return hn::StoreN(value, Tag(), batch + at, left);
    hn::StoreU(value, Tag(), batch + at);
  }
  HWY_INLINE void add(Vector value, Line& line) const {
    hn::StoreU(hn::Add(of(line), value), Tag(), line.data() + column);
  }
};

class BatchNorm : public Op {
 public:
  BatchNorm(const layer::BatchNorm& norm, const OpSpec& spec)
      : norm_(norm),
        channels_(spec.input[0]),
        size_(count_of(spec.input)),
        line_(std::lcm(channels_, kLanes)),
        training_(spec.training),
        relu_(spec.relu),
        weight_(spec.slots[0]),
        bias_(spec.slots[1]),
        running_mean_(spec.slots[2].value),
        running_variance_(spec.slots[3].value),
        inverse_deviation_(channels_),
        mean_(line_),
        scale_(line_),
        shift_(line_) {}

  void forward(const Flow& flow) override {
    if (training_) {
      measure(flow);
    } else {
      for (int64_t c = 0; c < channels_; ++c) set_statistics(c, running_mean_[c], running_variance_[c]);
    }
    for_each(0, flow.n * size_, [&](auto place) HWY_ATTR {
      const Vector value = normalised(place, flow);
      place.put(relu_ ? hn::IfThenZeroElse(hn::Le(value, hn::Zero(Tag())), value) : value, flow.out);
    });
  }

  void backward(const Flow& flow) override {
    const auto [sums, products] = sum_by_channel(flow, [&](auto place, Line& first, Line& second) HWY_ATTR {
      const Vector gradient = gradient_at(place, flow);
      place.add(gradient, first);
      place.add(hn::Mul(gradient, place.centred(flow.in[0], mean_)), second);
    });
    const std::vector<float> bias_gradient(sums.begin(), sums.end());
    std::vector<float> weight_gradient(channels_);
    Line offset(line_);
    Line slope(line_);
    for (int64_t c = 0; c < channels_; ++c) {
      weight_gradient[c] = static_cast<float>(products[c]) * inverse_deviation_[c];
      spread(offset, c, sums[c] / rows(flow));
      spread(slope, c, weight_gradient[c] * inverse_deviation_[c] / rows(flow));
    }
    if (flow.in_gradient[0] != nullptr) {
      for_each(0, flow.n * size_, [&](auto place) HWY_ATTR {
        const Vector through_statistics =
            hn::MulAdd(place.centred(flow.in[0], mean_), place.of(slope), place.of(offset));
        place.put(hn::Mul(hn::Sub(gradient_at(place, flow), through_statistics), place.of(scale_)),
                  flow.in_gradient[0]);
      });
    }
    weight_.apply(weight_gradient.data());
    bias_.apply(bias_gradient.data());
  }

 private:
  double rows(const Flow& flow) const { return static_cast<double>(flow.n * size_) / static_cast<double>(channels_); }

  template <class P>
  HWY_INLINE Vector normalised(P place, const Flow& flow) const {
    return hn::MulAdd(place.centred(flow.in[0], mean_), place.of(scale_), place.of(shift_));
  }

  // Computing the ReLU's input again is quicker than reading its output from memory.
  template <class P>
  HWY_INLINE Vector gradient_at(P place, const Flow& flow) const {
    const Vector gradient = place.in(flow.out_gradient);
    return relu_ ? hn::IfThenZeroElse(hn::Le(normalised(place, flow), hn::Zero(Tag())), gradient) : gradient;
  }

  // `at` begins a line.
  template <class Visit>
  HWY_INLINE void for_each(int64_t at, int64_t end, const Visit& visit) const {
    const int64_t line = line_;
    int64_t column = 0;
    for (; at + kLanes <= end; at += kLanes) {
      visit(Place<false>{at, column, kLanes});
      column = column + kLanes == line ? 0 : column + kLanes;
    }
    if (at < end) visit(Place<true>{at, column, end - at});
  }

  // The totals, for each channel, of what `visit` adds to two lines.
  template <class Visit>
  std::array<std::vector<double>, 2> sum_by_channel(const Flow& flow, const Visit& visit) const {
    std::array totals{std::vector<double>(channels_), std::vector<double>(channels_)};
    std::array lines{Line(line_), Line(line_)};
    for (int64_t at = 0; at < flow.n * size_; at += kLinesInFloat32 * line_) {
      for_each(at, std::min(at + kLinesInFloat32 * line_, flow.n * size_),
               [&](auto place) HWY_ATTR { visit(place, lines[0], lines[1]); });
      for (int which = 0; which < 2; ++which) {
        for (int64_t row = 0; row < line_; row += channels_) {
          for (int64_t c = 0; c < channels_; ++c) totals[which][c] += std::exchange(lines[which][row + c], 0);
        }
      }
    }
    return totals;
  }

  void spread(Line& line, int64_t channel, double value) const {
    for (int64_t i = channel; i < line_; i += channels_) line[i] = static_cast<float>(value);
  }

  void set_statistics(int64_t c, double mean, double variance) {
    inverse_deviation_[c] = static_cast<float>(1 / std::sqrt(variance + norm_.epsilon));
    spread(mean_, c, mean);
    spread(scale_, c, weight_.value[c] * inverse_deviation_[c]);
    spread(shift_, c, bias_.value[c]);
  }

  // Values are taken relative to the first row, so that a large mean does not swamp the variance.
  void measure(const Flow& flow) {
    for (int64_t c = 0; c < channels_; ++c) spread(mean_, c, flow.in[0][c]);
    const auto [sums, squares] = sum_by_channel(flow, [&](auto place, Line& first, Line& second) HWY_ATTR {
      const Vector value = place.centred(flow.in[0], mean_);
      place.add(value, first);
      place.add(hn::Mul(value, value), second);
    });
    const auto follow = [this](float& running, double value) {
      running = static_cast<float>(std::lerp(double{running}, value, norm_.momentum));
    };
    for (int64_t c = 0; c < channels_; ++c) {
      const double offset = sums[c] / rows(flow);
      const double variance = std::max(squares[c] / rows(flow) - offset * offset, 0.0);
      set_statistics(c, flow.in[0][c] + offset, variance);
      follow(running_mean_[c], mean_[c]);
      follow(running_variance_[c], variance * rows(flow) / (rows(flow) - 1));
    }
  }

  layer::BatchNorm norm_;
  int64_t channels_;
  int64_t size_;
  int64_t line_;
  bool training_;
  bool relu_;
  Slot weight_;
  Slot bias_;
  float* running_mean_;
  float* running_variance_;
  std::vector<float> inverse_deviation_;
  Line mean_;
  Line scale_;
  Line shift_;
};

std::unique_ptr<Op> make_batch_norm(const layer::BatchNorm& norm, const OpSpec& spec) {
  return std::make_unique<BatchNorm>(norm, spec);
}

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(make_batch_norm);

std::unique_ptr<Op> make_op(const layer::BatchNorm& norm, const OpSpec& spec) {
  return HWY_DYNAMIC_DISPATCH(make_batch_norm)(norm, spec);
}

}  // namespace medley::kernels
#endif
