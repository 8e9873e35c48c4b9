// The ops with no weights and no windows.
#include <algorithm>

#include "kernels/elementwise.h"
#include "kernels/op.h"

namespace medley::kernels {
namespace {

class Relu : public Op {
 public:
  explicit Relu(int64_t size) : size_(size) {}

  void forward(const Flow& flow) override { relu(flow.in[0], flow.out, flow.n * size_); }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] != nullptr) relu_backward(flow.out, flow.out_gradient, flow.in_gradient[0], flow.n * size_);
  }

 private:
  int64_t size_;
};

class Add : public Op {
 public:
  explicit Add(int64_t size) : size_(size) {}

  void forward(const Flow& flow) override {
    std::transform(flow.in[0], flow.in[0] + flow.n * size_, flow.in[1], flow.out, std::plus{});
  }

  void backward(const Flow& flow) override {
    for (float* gradient : flow.in_gradient) {
      if (gradient != nullptr) std::copy_n(flow.out_gradient, flow.n * size_, gradient);
    }
  }

 private:
  int64_t size_;
};

class Concat : public Op {
 public:
  explicit Concat(const OpSpec& spec) : pixels_(count_of(spec.output) / spec.output[0]), widths_(spec.widths) {}

  void forward(const Flow& flow) override {
    float* out = flow.out;
    for (int64_t pixel = 0; pixel < flow.n * pixels_; ++pixel) {
      for (size_t i = 0; i < widths_.size(); ++i) out = std::copy_n(flow.in[i] + pixel * widths_[i], widths_[i], out);
    }
  }

  void backward(const Flow& flow) override {
    const float* gradient = flow.out_gradient;
    for (int64_t pixel = 0; pixel < flow.n * pixels_; ++pixel) {
      for (size_t i = 0; i < widths_.size(); gradient += widths_[i++]) {
        if (flow.in_gradient[i] != nullptr) std::copy_n(gradient, widths_[i], flow.in_gradient[i] + pixel * widths_[i]);
      }
    }
  }

 private:
  int64_t pixels_;
  std::vector<int64_t> widths_;
};

// Turns each of a sample's matrices from [rows, columns] into [columns, rows]. With one matrix that goes between
// channels last and PyTorch's order, and with one for each pixel it shuffles channels.
class Transpose : public Op {
 public:
  Transpose(int64_t rows, int64_t columns, int64_t matrices = 1)
      : rows_(rows), columns_(columns), matrices_(matrices) {}

  void forward(const Flow& flow) override { transpose(flow.in[0], flow.out, flow.n * matrices_, rows_, columns_); }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] != nullptr)
      transpose(flow.out_gradient, flow.in_gradient[0], flow.n * matrices_, columns_, rows_);
  }

 private:
  static void transpose(const float* from, float* to, int64_t n, int64_t height, int64_t width) {
    if (height == 1 || width == 1) {
      std::copy_n(from, n * height * width, to);
      return;
    }
    for (int64_t sample = 0; sample < n; ++sample, from += height * width) {
      for (int64_t x = 0; x < width; ++x) {
        for (int64_t y = 0; y < height; ++y) *to++ = from[y * width + x];
      }
    }
  }

  int64_t rows_;
  int64_t columns_;
  int64_t matrices_;
};

}  // namespace

void Slot::apply(const float* finished) const {
  if (fused()) {
    add_scaled(finished, -rate, value, count);
  } else {
    std::copy_n(finished, count, gradient);
  }
}

std::unique_ptr<Op> make_op(const layer::Relu& /*relu*/, const OpSpec& spec) {
  return std::make_unique<Relu>(count_of(spec.input));
}

std::unique_ptr<Op> make_op(const layer::Add& /*add*/, const OpSpec& spec) {
  return std::make_unique<Add>(count_of(spec.input));
}

std::unique_ptr<Op> make_op(const layer::Concat& /*concat*/, const OpSpec& spec) {
  return std::make_unique<Concat>(spec);
}

std::unique_ptr<Op> make_op(const layer::Shuffle& shuffle, const OpSpec& spec) {
  return std::make_unique<Transpose>(shuffle.groups, spec.input[0] / shuffle.groups, spec.input[1] * spec.input[2]);
}

std::unique_ptr<Op> make_op(const layer::Flatten& /*flatten*/, const OpSpec& spec) {
  return std::make_unique<Transpose>(count_of(spec.input) / spec.input[0], spec.input[0]);
}

std::unique_ptr<Op> make_op(const layer::Input& /*input*/, const OpSpec& spec) {
  return std::make_unique<Transpose>(spec.output[0], count_of(spec.output) / spec.output[0]);
}

}  // namespace medley::kernels
