// Functions of each value, other than the ReLU.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/op.h"

namespace medley::kernels {
namespace {

// Both are functions of the input, since a ReLU that follows may overwrite the output.
template <class Function, class Derivative>
class Pointwise : public Op {
 public:
  Pointwise(int64_t size, Function function, Derivative derivative)
      : size_(size), function_(function), derivative_(derivative) {}

  void forward(const Flow& flow) override {
    std::transform(flow.in[0], flow.in[0] + flow.n * size_, flow.out, function_);
  }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] == nullptr) return;
    std::transform(flow.in[0], flow.in[0] + flow.n * size_, flow.out_gradient, flow.in_gradient[0],
                   [derivative = derivative_](float x, float gradient) { return gradient * derivative(x); });
  }

 private:
  int64_t size_;
  Function function_;
  Derivative derivative_;
};

template <class Function, class Derivative>
std::unique_ptr<Op> pointwise(const OpSpec& spec, Function function, Derivative derivative) {
  return std::make_unique<Pointwise<Function, Derivative>>(count_of(spec.input), function, derivative);
}

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

float normal_below(float x) { return (1 + std::erf(x / std::numbers::sqrt2_v<float>)) / 2; }

float normal_density(float x) {
  return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
}

}  // namespace

std::unique_ptr<Op> make_op(const layer::Tanh& tanh, const OpSpec& spec) {
  const auto scale = static_cast<float>(tanh.scale);
  return pointwise(
      spec, [=](float x) { return scale * std::tanh(x / scale); },
      [=](float x) {
        const float y = std::tanh(x / scale);
        return 1 - y * y;
      });
}

std::unique_ptr<Op> make_op(const layer::Activation& activation, const OpSpec& spec) {
  using Function = layer::Activation::Function;
  const auto slope = static_cast<float>(activation.slope);
  switch (activation.function) {
    case Function::kRelu6:  // In this order, max and min let NaN through.
      return pointwise(
          spec, [](float x) { return std::min(std::max(x, 0.0F), 6.0F); },
          [](float x) { return x > 0 && x < 6 ? 1.0F : 0.0F; });
    case Function::kLeakyRelu:
      return pointwise(
          spec, [=](float x) { return x > 0 ? x : slope * x; }, [=](float x) { return x > 0 ? 1 : slope; });
    case Function::kGelu:
      return pointwise(
          spec, [](float x) { return x * normal_below(x); },
          [](float x) { return normal_below(x) + x * normal_density(x); });
    case Function::kSilu:
      return pointwise(
          spec, [](float x) { return x * sigmoid(x); },
          [](float x) {
            const float y = sigmoid(x);
            return y * (1 + x * (1 - y));
          });
    case Function::kSigmoid:
      break;
  }
  return pointwise(
      spec, [](float x) { return sigmoid(x); },
      [](float x) {
        const float y = sigmoid(x);
        return y * (1 - y);
      });
}

}  // namespace medley::kernels
