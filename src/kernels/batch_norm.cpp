#include <cmath>

#include "kernels/op.h"

namespace medley::kernels {
namespace {

// With channels last, a batch is a matrix with one column for each channel. Sums are kept in float64.
class BatchNorm : public Op {
 public:
  explicit BatchNorm(const OpSpec& spec)
      : channels_(spec.input[0]),
        pixels_(count_of(spec.input) / channels_),
        training_(spec.training),
        weight_(spec.slots[0]),
        bias_(spec.slots[1]),
        running_mean_(spec.slots[2].value),
        running_variance_(spec.slots[3].value),
        mean_(channels_),
        inverse_deviation_(channels_),
        scale_(channels_) {}

  void forward(const Flow& flow) override {
    if (training_) {
      measure(flow);
    } else {
      for (int64_t c = 0; c < channels_; ++c) set_statistics(c, running_mean_[c], running_variance_[c]);
    }
    for_each(flow,
             [&](int64_t at, int64_t c) { flow.out[at] = (flow.in[0][at] - mean_[c]) * scale_[c] + bias_.value[c]; });
  }

  void backward(const Flow& flow) override {
    std::vector<double> sums(channels_);
    std::vector<double> products(channels_);
    for_each(flow, [&](int64_t at, int64_t c) {
      sums[c] += flow.out_gradient[at];
      products[c] += flow.out_gradient[at] * (flow.in[0][at] - mean_[c]);
    });
    const auto rows = static_cast<float>(flow.n * pixels_);
    const std::vector<float> bias_gradient(sums.begin(), sums.end());
    std::vector<float> weight_gradient(channels_);
    std::vector<float> shift(channels_);
    std::vector<float> slope(channels_);
    for (int64_t c = 0; c < channels_; ++c) {
      weight_gradient[c] = static_cast<float>(products[c]) * inverse_deviation_[c];
      shift[c] = bias_gradient[c] / rows;
      slope[c] = weight_gradient[c] * inverse_deviation_[c] / rows;
    }
    if (float* in_gradient = flow.in_gradient[0]) {
      for_each(flow, [&](int64_t at, int64_t c) {
        in_gradient[at] = (flow.out_gradient[at] - shift[c] - (flow.in[0][at] - mean_[c]) * slope[c]) * scale_[c];
      });
    }
    weight_.apply(weight_gradient.data());
    bias_.apply(bias_gradient.data());
  }

 private:
  template <class Visit>
  void for_each(const Flow& flow, const Visit& visit) const {
    for (int64_t row = 0; row < flow.n * pixels_; ++row) {
      for (int64_t c = 0; c < channels_; ++c) visit(row * channels_ + c, c);
    }
  }

  void set_statistics(int64_t c, double mean, double variance) {
    mean_[c] = static_cast<float>(mean);
    inverse_deviation_[c] = static_cast<float>(1 / std::sqrt(variance + layer::BatchNorm::kEpsilon));
    scale_[c] = weight_.value[c] * inverse_deviation_[c];
  }

  void measure(const Flow& flow) {
    std::vector<double> sums(channels_);
    std::vector<double> squares(channels_);
    for_each(flow, [&](int64_t at, int64_t c) {
      const double value = flow.in[0][at];
      sums[c] += value;
      squares[c] += value * value;
    });
    const auto rows = static_cast<double>(flow.n * pixels_);
    const auto follow = [](float& running, double value) {
      running = static_cast<float>(std::lerp(double{running}, value, layer::BatchNorm::kMomentum));
    };
    for (int64_t c = 0; c < channels_; ++c) {
      const double mean = sums[c] / rows;
      const double variance = std::max(squares[c] / rows - mean * mean, 0.0);
      set_statistics(c, mean, variance);
      follow(running_mean_[c], mean);
      follow(running_variance_[c], variance * rows / (rows - 1));
    }
  }

  int64_t channels_;
  int64_t pixels_;
  bool training_;
  Slot weight_;
  Slot bias_;
  float* running_mean_;
  float* running_variance_;
  std::vector<float> mean_;
  std::vector<float> inverse_deviation_;
  std::vector<float> scale_;
};

}  // namespace

std::unique_ptr<Op> make_op(const layer::BatchNorm& /*norm*/, const OpSpec& spec) {
  return std::make_unique<BatchNorm>(spec);
}

}  // namespace medley::kernels
