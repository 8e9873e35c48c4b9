// A convolution as matrix products that read the images in place.
#include "core/threads/thread_pool.h"
#include "kernels/conv/algorithm.h"
#include "kernels/layers/elementwise.h"

namespace medley::kernels {
namespace {

// One direction of the convolution: from the input to the output, or between their gradients.
struct Sweep {
  Panels layout;
  int64_t from_size;
  bool pairs;
  std::vector<Region> regions;

  const float* rounded(const float* panels, Scratch& room) const {
    float* paired = room.reserve(layout.size() / 2);
    pair_rows(panels, paired, layout.size());
    return paired;
  }

  void run(const float* weights, const float* from, float* to, int64_t n) const {
    Scratch room;
    if (pairs) {
      pair_neighbours(from, room.reserve(n * from_size / 2), n * from_size);
      from = room.reserve(0);
    }
    const int64_t shrink = pairs ? 2 : 1;
    constexpr int64_t kLeastColumns = 64;
    const int64_t columns = round_up(divide_up(kCachedValues, layout.rows() + 1), kLeastColumns);
    const int64_t blocks = divide_up(layout.channels, columns);
    share_out(layout.groups * blocks, [&](int64_t task) {
      const int64_t group = task / blocks;
      const int64_t channel = task % blocks * columns;
      for (const Region& region : regions) {
        multiply(RowProduct{.left = from + group * layout.depth / shrink,
                            .right = weights + layout.start(group, channel) / shrink,
                            .panel_size = layout.panel_size(),
                            .out = to + group * layout.channels + channel,
                            .columns = std::min(columns, layout.channels - channel),
                            .rows = region.rows_of(n),
                            .runs = region.runs,
                            .pairs = pairs});
      }
    });
  }
};

// Each two samples as one of pairs of bfloat16, since those are what the weights' gradient is summed over.
const float* paired_samples(const float* samples, int64_t n, int64_t size, Scratch& room) {
  float* paired = room.reserve(divide_up(n, 2) * size);
  for (int64_t sample = 0; sample < n; sample += 2) {
    const float* first = samples + sample * size;
    pair_up(first, sample + 1 < n ? first + size : nullptr, paired + sample / 2 * size, size);
  }
  return paired;
}

class Direct : public Algorithm {
 public:
  explicit Direct(const Problem& problem)
      : layout_(problem.panels),
        in_size_(count_of(problem.geometry.input())),
        out_size_(count_of(problem.geometry.output())),
        out_pixels_(out_size_ / problem.geometry.output()[0]),
        piece_(problem.piece(layout_.size(), out_pixels_)),
        bfloat16_(problem.bfloat16),
        forward_{layout_, in_size_, bfloat16_ && layout_.depth % 2 == 0,
                 problem.geometry.forward(piece_, layout_.depth)},
        backward_{layout_.transposed(), out_size_, bfloat16_ && layout_.channels % 2 == 0} {
    if (!problem.differentiable) return;
    backward_.regions = problem.geometry.backward(piece_, layout_.channels);
    strips_ = problem.geometry.strips(piece_, layout_.depth);
  }

  int64_t piece() const override { return piece_; }

  const float* for_forward(const float* panels, Scratch& room) const override {
    return forward_.pairs ? forward_.rounded(panels, room) : panels;
  }

  const float* for_backward(const float* panels, Scratch& room) const override {
    Scratch between;
    float* transposed = (backward_.pairs ? between : room).reserve(backward_.layout.size());
    layout_.transpose(panels, transposed);
    return backward_.pairs ? backward_.rounded(transposed, room) : transposed;
  }

  void forward(const float* weights, const float* in, float* out, int64_t n) const override {
    forward_.run(weights, in, out, n);
  }

  void backward(const Backward& piece) const override {
    if (piece.in_gradient != nullptr) backward_.run(piece.weights, piece.out_gradient, piece.in_gradient, piece.n);
    if (piece.sums == nullptr) return;
    if (!bfloat16_) return add_gradient(piece);
    Scratch in;
    Scratch out_gradient;
    Backward paired = piece;
    paired.n = divide_up(piece.n, 2);
    paired.in = paired_samples(piece.in, piece.n, in_size_, in);
    paired.out_gradient = paired_samples(piece.out_gradient, piece.n, out_size_, out_gradient);
    add_gradient(paired);
  }

 private:
  void add_gradient(const Backward& piece) const {
    const int64_t width = layout_.width;
    const int64_t pixels = piece.n * out_pixels_;
    share_out(layout_.groups * layout_.panels(), [&](int64_t panel) {
      const int64_t group = panel / layout_.panels();
      const int64_t channel = panel % layout_.panels() * width;
      const int64_t columns = std::min(width, layout_.channels - channel);
      const float* gradients = piece.out_gradient + group * layout_.channels + channel;
      int64_t stride = layout_.groups * layout_.channels;
      Scratch room;
      if (columns < width || stride > 2 * width) {  // Rows that lie close together can be read where they are.
        float* packed = columns < width ? room.zeroed(pixels * width) : room.reserve(pixels * width);
        copy_block(gradients, std::exchange(stride, width), packed, width, pixels, columns);
        gradients = packed;
      }
      for (const Strip& strip : strips_) {
        multiply(ColumnProduct{.left = piece.in + group * layout_.depth,
                               .right = gradients,
                               .right_stride = stride,
                               .out = piece.sums + layout_.start(group, channel) + strip.first * width,
                               .rows = strip.rows,
                               .columns = columns,
                               .terms = strip.terms_of(piece.n),
                               .scale = piece.scale,
                               .pairs = bfloat16_});
      }
    });
  }

  Panels layout_;
  int64_t in_size_;
  int64_t out_size_;
  int64_t out_pixels_;
  int64_t piece_;
  bool bfloat16_;
  Sweep forward_;
  Sweep backward_;
  std::vector<Strip> strips_;
};

}  // namespace

std::unique_ptr<Algorithm> make_direct(const Problem& problem) { return std::make_unique<Direct>(problem); }

}  // namespace medley::kernels
