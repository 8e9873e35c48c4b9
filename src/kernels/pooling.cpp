#include <algorithm>
#include <numeric>

#include "kernels/elementwise.h"
#include "kernels/op.h"

namespace medley::kernels {
namespace {

// Each output is the maximum or the mean of a list of places in the input, a place being all the channels of a pixel.
using Regions = std::vector<std::vector<int32_t>>;

class Pool : public Op {
 public:
  // A mean divides by `divisor`, or if that is 0 by the size of its region.
  Pool(Regions regions, int64_t channels, int64_t image, bool maximum, size_t divisor = 0)
      : regions_(std::move(regions)), channels_(channels), image_(image), maximum_(maximum), divisor_(divisor) {}

  void forward(const Flow& flow) override {
    if (maximum_) winners_.resize(flow.n * regions_.size() * channels_);
    int64_t at = 0;
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      const float* image = flow.in[0] + sample * image_;
      for (const std::vector<int32_t>& region : regions_) {
        if (maximum_) {
          take_maximum(image, region, flow.out + at, winners_.data() + at);
        } else {
          take_mean(image, region, flow.out + at);
        }
        at += channels_;
      }
    }
  }

  void backward(const Flow& flow) override {
    if (flow.in_gradient[0] == nullptr) return;
    std::fill_n(flow.in_gradient[0], flow.n * image_, 0.0F);
    int64_t at = 0;
    for (int64_t sample = 0; sample < flow.n; ++sample) {
      float* image = flow.in_gradient[0] + sample * image_;
      for (const std::vector<int32_t>& region : regions_) {
        const float* gradient = flow.out_gradient + at;
        if (maximum_) {
          for (int64_t c = 0; c < channels_; ++c) image[winners_[at + c] + c] += gradient[c];
        } else {
          for (const int32_t place : region) add_scaled(gradient, share(region), image + place, channels_);
        }
        at += channels_;
      }
    }
  }

 private:
  float share(const std::vector<int32_t>& region) const {
    return 1 / static_cast<float>(divisor_ > 0 ? divisor_ : region.size());
  }

  void take_mean(const float* image, const std::vector<int32_t>& region, float* out) const {
    std::fill_n(out, channels_, 0.0F);
    for (const int32_t place : region) add_scaled(image + place, share(region), out, channels_);
  }

  // The first of equal values wins, as in PyTorch.
  void take_maximum(const float* image, const std::vector<int32_t>& region, float* out, int32_t* winners) const {
    const int64_t channels = channels_;
    std::copy_n(image + region.front(), channels, out);
    std::fill_n(winners, channels, region.front());
    for (const int32_t place : std::span(region).subspan(1)) {
      for (int64_t c = 0; c < channels; ++c) {
        const float value = image[place + c];
        const float best = out[c];
        const int32_t winner = winners[c];
        out[c] = value > best ? value : best;
        winners[c] = value > best ? place : winner;
      }
    }
  }

  Regions regions_;
  int64_t channels_;
  int64_t image_;
  bool maximum_;
  size_t divisor_;
  std::vector<int32_t> winners_;
};

// The places of an image under a window whose corner is at (top, left), leaving out the padding.
std::vector<int32_t> places_under(const Shape& image, int64_t top, int64_t left, Pair size) {
  std::vector<int32_t> places;
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + size.h, image[1]); ++y) {
    for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + size.w, image[2]); ++x) {
      places.push_back(static_cast<int32_t>((y * image[2] + x) * image[0]));
    }
  }
  return places;
}

Regions regions_of(const Window& window, const OpSpec& spec) {
  const auto& [size, stride, padding] = window;
  Regions regions;
  for (int64_t y = 0; y < spec.output[1]; ++y) {
    for (int64_t x = 0; x < spec.output[2]; ++x) {
      regions.push_back(places_under(spec.input, y * stride.h - padding.h, x * stride.w - padding.w, size));
    }
  }
  return regions;
}

}  // namespace

std::unique_ptr<Op> make_op(const layer::MaxPool& pool, const OpSpec& spec) {
  return std::make_unique<Pool>(regions_of(pool.window, spec), spec.input[0], count_of(spec.input), true);
}

std::unique_ptr<Op> make_op(const layer::AveragePool& pool, const OpSpec& spec) {
  return std::make_unique<Pool>(regions_of(pool.window, spec), spec.input[0], count_of(spec.input), false,
                                pool.window.size.h * pool.window.size.w);
}

std::unique_ptr<Op> make_op(const layer::GlobalAverage& /*average*/, const OpSpec& spec) {
  Regions whole{places_under(spec.input, 0, 0, {spec.input[1], spec.input[2]})};
  return std::make_unique<Pool>(std::move(whole), spec.input[0], count_of(spec.input), false);
}

std::unique_ptr<Op> make_op(const layer::Upsample& /*upsample*/, const OpSpec& spec) {
  Regions regions;
  for (int64_t y = 0; y < spec.output[1]; ++y) {
    for (int64_t x = 0; x < spec.output[2]; ++x) regions.push_back(places_under(spec.input, y / 2, x / 2, {1, 1}));
  }
  return std::make_unique<Pool>(std::move(regions), spec.input[0], count_of(spec.input), false);
}

std::unique_ptr<Op> make_op(const layer::Bins& bins, const OpSpec& spec) {
  const int64_t size = spec.input[0];
  Regions regions(bins.width);
  for (int64_t j = 0; j < bins.width; ++j) {
    const int64_t first = j * size / bins.width;
    regions[j].resize(((j + 1) * size + bins.width - 1) / bins.width - first);
    std::iota(regions[j].begin(), regions[j].end(), static_cast<int32_t>(first));
  }
  return std::make_unique<Pool>(std::move(regions), 1, size, bins.maximum);
}

}  // namespace medley::kernels
