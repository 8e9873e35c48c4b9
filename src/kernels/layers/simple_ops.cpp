// The ops with no windows, and no weights of their own.
#include <algorithm>

#include "kernels/conv/pieces.h"
#include "kernels/layers/elementwise.h"
#include "kernels/layers/normaliser.h"
#include "kernels/op.h"

namespace medley::kernels {
namespace {

// Calls visit(first value, values) for each piece of a batch whose samples have `size` values.
void for_each_piece(const Flow& flow, int64_t size, const auto& visit) {
  Pieces::cached(flow.n, size).for_each([&](int64_t /*hand*/, int64_t first, int64_t n) {
    visit(first * size, n * size);
  });
}

class Relu : public Op {
 public:
  explicit Relu(int64_t size) : size_(size) {}

  void forward(const Flow& flow) override {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) { relu(flow.in[0] + at, flow.out + at, count); });
  }

  void backward(const Flow& flow) override {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      relu_backward(flow.out + at, flow.out_gradient + at, flow.out_gradient + at, count);
    });
  }

  bool passes_gradient_on() const override { return true; }

 private:
  int64_t size_;
};

class BatchNorm : public Op {
 public:
  BatchNorm(int64_t size, Normaliser& norm) : size_(size), norm_(norm) {}

  void forward(const Flow& flow) override {
    const Pieces pieces = Pieces::cached(flow.n, size_);
    norm_.begin(pieces.hands());
    pieces.for_each(
        [&](int64_t hand, int64_t first, int64_t n) { norm_.measure(hand, flow.in[0] + first * size_, n * size_); });
    norm_.settle(flow.n * size_);
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) { norm_.apply(flow.in[0] + at, flow.out + at, count); });
  }

  void backward(const Flow& flow) override {
    norm_.learn(flow.in[0], flow.out_gradient, flow.n * size_);
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      norm_.pass_back(flow.in[0] + at, flow.out_gradient + at, flow.out_gradient + at, count);
    });
  }

  bool passes_gradient_on() const override { return true; }

 private:
  int64_t size_;
  Normaliser& norm_;
};

class Add : public Op {
 public:
  explicit Add(const OpSpec& spec) : size_(count_of(spec.input)), relu_(spec.relu) {}

  void forward(const Flow& flow) override {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      Scratch rooms[2];
      add(flow.read(0, at, count, rooms[0]), flow.read(1, at, count, rooms[1]), flow.out + at, count);
      if (relu_) relu(flow.out + at, flow.out + at, count);
    });
  }

  void backward(const Flow& flow) override {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      float* gradient = flow.out_gradient + at;
      if (relu_) relu_backward(flow.out + at, gradient, gradient, count);
      if (flow.in_gradient[1] != nullptr) std::copy_n(gradient, count, flow.in_gradient[1] + at);
    });
  }

  bool passes_gradient_on() const override { return true; }

 private:
  int64_t size_;
  bool relu_;
};

class Concat : public Op {
 public:
  explicit Concat(const OpSpec& spec) : size_(count_of(spec.output)), channels_(spec.output[0]), widths_(spec.widths) {}

  void forward(const Flow& flow) override {
    for_each_input(flow, [&](size_t i, int64_t own, int64_t joined, int64_t pixels) {
      Scratch room;
      copy_block(flow.read(i, own, pixels * widths_[i], room), widths_[i], flow.out + joined, channels_, pixels,
                 widths_[i]);
    });
  }

  void backward(const Flow& flow) override {
    for_each_input(flow, [&](size_t i, int64_t own, int64_t joined, int64_t pixels) {
      if (flow.in_gradient[i] == nullptr) return;
      copy_block(flow.out_gradient + joined, channels_, flow.in_gradient[i] + own, widths_[i], pixels, widths_[i]);
    });
  }

 private:
  // Calls visit(input, place in it, place in the output, pixels) for each piece of each input.
  template <class Visit>
  void for_each_input(const Flow& flow, const Visit& visit) const {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      const int64_t first = at / channels_;
      for (size_t i = 0; i < widths_.size(); at += widths_[i++]) visit(i, first * widths_[i], at, count / channels_);
    });
  }

  int64_t size_;
  int64_t channels_;
  std::vector<int64_t> widths_;
};

// Turns each of a sample's matrices from [rows, columns] into [columns, rows]. With one matrix that goes between
// channels last and PyTorch's order, and with one for each pixel it shuffles channels.
class Transpose : public Op {
 public:
  Transpose(int64_t rows, int64_t columns, int64_t matrices = 1)
      : rows_(rows), columns_(columns), size_(matrices * rows * columns) {}

  void forward(const Flow& flow) override {
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      Scratch room;
      turn(flow.read(0, at, count, room), flow.out + at, count, rows_, columns_);
    });
  }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] == nullptr) return;
    for_each_piece(flow, size_, [&](int64_t at, int64_t count) {
      turn(flow.out_gradient + at, flow.in_gradient[0] + at, count, columns_, rows_);
    });
  }

 private:
  static void turn(const float* from, float* to, int64_t count, int64_t height, int64_t width) {
    if (height == 1 || width == 1) {
      std::copy_n(from, count, to);
      return;
    }
    for (int64_t at = 0; at < count; at += height * width) transpose(from + at, width, to + at, height, height, width);
  }

  int64_t rows_;
  int64_t columns_;
  int64_t size_;
};

}  // namespace

std::unique_ptr<Op> make_op(const layer::Relu& /*relu*/, const OpSpec& spec) {
  return std::make_unique<Relu>(count_of(spec.input));
}

std::unique_ptr<Op> make_batch_norm(const OpSpec& spec, Normaliser& norm) {
  return std::make_unique<BatchNorm>(count_of(spec.input), norm);
}

std::unique_ptr<Op> make_op(const layer::Add& /*add*/, const OpSpec& spec) { return std::make_unique<Add>(spec); }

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
