// layer::Patches as one op. A row of responses is rectified and pooled while it is in the level 1 cache, so the maps
// of responses, which are a hundred times the output, never exist.
#include <cmath>

#include "core/threads/thread_pool.h"
#include "kernels/op.h"
#include "kernels/product.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/layers/patches.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace medley::kernels::HWY_NAMESPACE {
namespace {

// One row of patches against one panel of filters, whose biases follow its weights. `responses` is [patches, kPanel].
HWY_INLINE void respond(int64_t size, const Shape& input, const float* row, const float* scales, const float* panel,
                        float* responses) {
  const int64_t channels = input[0];
  const int64_t line = input[2] * channels;
  const int64_t run = size * channels;
  for_each_tile(input[2] - size + 1, [&]<int kRows>(int64_t first) HWY_ATTR {
    Tile<kRows, kTileVectors> tile;
    const float* right = panel;
    for (int64_t y = 0; y < size; ++y) {
      const float* left = row + y * line + first * channels;
      for (int64_t k = 0; k < run; ++k, ++left, right += kPanel) {
        tile.add([&](int r) HWY_ATTR { return left[r * channels]; },
                 [&](int64_t column) HWY_ATTR { return hn::LoadU(Tag(), right + column); });
      }
    }
    tile.for_each([&](int r, int64_t column, Vector& sum) HWY_ATTR {
      const Vector response = hn::MulAdd(sum, hn::Set(Tag(), scales[first + r]), hn::LoadU(Tag(), right + column));
      hn::StoreU(response, Tag(), responses + (first + r) * kPanel + column);
    });
  });
}

// Adds what `count` responses have above the threshold, and below its negative, to `cells` places [2, kPanel].
HWY_INLINE void add_rectified(const float* responses, int64_t count, float threshold, float* sums, int64_t cells,
                              int64_t cell_stride) {
  const Vector above = hn::Set(Tag(), threshold);
  const Vector below = hn::Neg(above);
  for (int64_t column = 0; column < kPanel; column += kLanes) {
    Vector positive = hn::Zero(Tag());
    Vector negative = positive;
    for (int64_t x = 0; x < count; ++x) {
      const Vector response = hn::LoadU(Tag(), responses + x * kPanel + column);
      positive = hn::Add(positive, hn::Max(hn::Sub(response, above), hn::Zero(Tag())));
      negative = hn::Add(negative, hn::Max(hn::Sub(below, response), hn::Zero(Tag())));
    }
    for (int64_t cell = 0; cell < cells; ++cell) {
      float* at = sums + cell * cell_stride + column;
      hn::StoreU(hn::Add(hn::LoadU(Tag(), at), positive), Tag(), at);
      hn::StoreU(hn::Add(hn::LoadU(Tag(), at + kPanel), negative), Tag(), at + kPanel);
    }
  }
}

void pool_patches(const layer::Patches& layer, const OpSpec& spec, const float* image, const float* scales,
                  const float* panels, float* out) {
  const Shape& input = spec.input;
  const int64_t across = input[2] - layer.size + 1;
  const int64_t cells_down = spec.output[1];
  const int64_t cells_across = spec.output[2];
  const auto& [window, stride] = std::pair(layer.pool, layer.pool_stride);
  const Vector share = hn::Set(Tag(), 1 / static_cast<float>(window.h * window.w));
  Scratch row_room;
  Scratch sum_room;
  float* responses = row_room.reserve(across * kPanel);
  for (int64_t filter = 0; filter < layer.filters; filter += kPanel) {
    const float* panel = panels + filter * (layer.size * layer.size * input[0] + 1);
    float* sums = sum_room.zeroed(cells_down * cells_across * 2 * kPanel);
    for (int64_t y = 0; y < (cells_down - 1) * stride.h + window.h; ++y) {
      respond(layer.size, input, image + y * input[2] * input[0], scales + y * across, panel, responses);
      const int64_t top = y < window.h ? 0 : (y - window.h) / stride.h + 1;
      const int64_t cells = std::min(y / stride.h + 1, cells_down) - top;
      for (int64_t x = 0; x < cells_across; ++x) {
        add_rectified(responses + x * stride.w * kPanel, window.w, static_cast<float>(layer.threshold),
                      sums + (top * cells_across + x) * 2 * kPanel, cells, cells_across * 2 * kPanel);
      }
    }
    for (int64_t half = 0; half < 2 * cells_down * cells_across; ++half) {
      for (int64_t column = 0; column < kPanel; column += kLanes) {
        store_up_to(hn::Sqrt(hn::Mul(hn::LoadU(Tag(), sums + half * kPanel + column), share)),
                    out + half * layer.filters + filter + column, layer.filters - filter - column);
      }
    }
  }
}

}  // namespace
}  // namespace medley::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace medley::kernels {

HWY_EXPORT(pool_patches);

namespace {

class Patches : public ForwardOp {
 public:
  Patches(const layer::Patches& layer, OpSpec spec) : layer_(layer), spec_(std::move(spec)) {
    const int64_t panel = panel_width();
    const int64_t channels = spec_.input[0];
    const int64_t area = layer.size * layer.size;
    const int64_t depth = area * channels + 1;
    const int64_t count = (layer.filters + panel - 1) / panel * panel * depth;
    std::fill_n(panels_.reserve(count), count, 0.0F);
    for (int64_t filter = 0; filter < layer.filters; ++filter) {
      float* column = panels_.data() + filter / panel * panel * depth + filter % panel;
      const float* weights = spec_.slots[0].value + filter * area * channels;
      for (int64_t i = 0; i < area * channels; ++i) column[(i % area * channels + i / area) * panel] = weights[i];
      column[(depth - 1) * panel] = spec_.slots[1].value[filter];
    }
  }

  void forward(const Flow& flow) override {
    share_out(flow.n, [&](int64_t sample) {
      const float* image = flow.in[0] + sample * count_of(spec_.input);
      HWY_DYNAMIC_DISPATCH(pool_patches)(layer_, spec_, image, scales_of(image).data(), panels_.data(),
                                         flow.out + sample * count_of(spec_.output));
    });
  }

 private:
  // For each patch, 1 / √(its variance + epsilon).
  std::vector<float> scales_of(const float* image) const {
    const int64_t channels = spec_.input[0];
    const int64_t width = spec_.input[2];
    std::vector<std::array<float, 2>> pixels(spec_.input[1] * width);
    for (auto& [sum, squares] : pixels) {
      for (const float value : std::span(std::exchange(image, image + channels), channels)) {
        sum += value;
        squares += value * value;
      }
    }
    const int64_t size = layer_.size;
    const float share = 1 / static_cast<float>(size * size * channels);
    std::vector<float> scales;
    std::vector<std::array<float, 2>> columns(width);
    for (int64_t y = 0; y + size <= spec_.input[1]; ++y) {
      for (int64_t x = 0; x < width; ++x) columns[x] = total_of(&pixels[y * width + x], width);
      for (int64_t x = 0; x + size <= width; ++x) {
        const auto [sum, squares] = total_of(&columns[x], 1);
        const float variance = std::max(squares * share - sum * share * sum * share, 0.0F);
        scales.push_back(1 / std::sqrt(variance + static_cast<float>(layer_.epsilon)));
      }
    }
    return scales;
  }

  std::array<float, 2> total_of(const std::array<float, 2>* first, int64_t stride) const {
    std::array<float, 2> total{};
    for (int64_t i = 0; i < layer_.size; ++i)
      total = {total[0] + first[i * stride][0], total[1] + first[i * stride][1]};
    return total;
  }

  layer::Patches layer_;
  OpSpec spec_;
  Buffer panels_;
};

}  // namespace

std::unique_ptr<Op> make_op(const layer::Patches& patches, const OpSpec& spec) {
  return std::make_unique<Patches>(patches, spec);
}

}  // namespace medley::kernels
#endif
