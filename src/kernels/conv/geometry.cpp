#include "kernels/conv/geometry.h"

#include <algorithm>
#include <map>

namespace medley::kernels {

Geometry::Axis::Axis(int64_t in, int64_t out, int64_t size, int64_t stride, int64_t padding, int64_t dilation) {
  // For each position, its taps and where they lead.
  using Links = std::vector<std::pair<int64_t, int64_t>>;
  std::vector<Links> of_outputs(out);
  std::vector<Links> of_inputs(in);
  for (int64_t tap = 0; tap < size; ++tap) {
    bool live = false;
    for (int64_t to = 0; to < out; ++to) {
      const int64_t from = to * stride - padding + tap * dilation;
      if (from < 0 || from >= in) continue;
      of_outputs[to].emplace_back(live_taps.size(), from);
      of_inputs[from].emplace_back(live_taps.size(), to);
      live = true;
    }
    if (live) live_taps.push_back(tap);
  }

  const auto grouped = [](const std::vector<Links>& side) {
    std::vector<Stretch> stretches;
    for (int64_t position = 0; position < std::ssize(side); ++position) {
      const Links& links = side[position];
      const int64_t source = links.empty() ? 0 : links.front().second;
      Stretch own;
      for (const auto& [tap, other] : links) {
        own.taps.push_back(tap);
        own.steps.push_back(other - source);
      }
      auto alike = std::ranges::find(stretches, own.taps, &Stretch::taps);
      if (alike == stretches.end()) alike = stretches.insert(alike, std::move(own));
      alike->positions.push_back(position);
      alike->sources.push_back(source);
    }
    return stretches;
  };
  outputs = grouped(of_outputs);
  inputs = grouped(of_inputs);
}

Geometry::Geometry(const layer::Conv& conv, const Shape& input, const Shape& output)
    : conv_(conv),
      input_(input),
      output_(output),
      down_(input[1], output[1], conv.window.size.h, conv.window.stride.h, conv.window.padding.h, conv.dilation.h),
      across_(input[2], output[2], conv.window.size.w, conv.window.stride.w, conv.window.padding.w, conv.dilation.w) {
  for (const int64_t y : down_.live_taps) {
    for (const int64_t x : across_.live_taps) live_taps_.push_back(y * conv.window.size.w + x);
  }
}

int64_t Geometry::meetings() const {
  const auto along = [](const Axis& axis) {
    int64_t count = 0;
    for (const Stretch& stretch : axis.outputs) count += std::ssize(stretch.taps) * std::ssize(stretch.positions);
    return count;
  };
  return along(down_) * along(across_);
}

// With `join`, taps that are neighbours both in the image and in the panels make one run.
Region Geometry::region(const Stretch& down, const Stretch& across, bool forward, int64_t n, int64_t depth,
                        bool join) const {
  const Shape& from = forward ? input_ : output_;
  const Shape& to = forward ? output_ : input_;
  Region region{.pixels = std::ssize(down.positions) * std::ssize(across.positions)};
  for (size_t y = 0; y < down.taps.size(); ++y) {
    for (size_t x = 0; x < across.taps.size(); ++x) {
      const Run run{.left = (down.steps[y] * from[2] + across.steps[x]) * from[0],
                    .right = (down.taps[y] * std::ssize(across_.live_taps) + across.taps[x]) * depth,
                    .length = depth};
      Run* last = join && !region.runs.empty() ? &region.runs.back() : nullptr;
      if (last != nullptr && last->left + last->length == run.left && last->right + last->length == run.right) {
        last->length += depth;
      } else {
        region.runs.push_back(run);
      }
    }
  }
  region.rows.reserve(n * region.pixels);
  for (int64_t sample = 0; sample < n; ++sample) {
    for (size_t y = 0; y < down.positions.size(); ++y) {
      for (size_t x = 0; x < across.positions.size(); ++x) {
        const int64_t source = (sample * from[1] + down.sources[y]) * from[2] + across.sources[x];
        const int64_t position = (sample * to[1] + down.positions[y]) * to[2] + across.positions[x];
        region.rows.push_back({static_cast<int32_t>(source * from[0]), static_cast<int32_t>(position * to[0])});
      }
    }
  }
  return region;
}

std::vector<Region> Geometry::regions(bool forward, int64_t n, int64_t depth, bool join) const {
  std::vector<Region> all;
  for (const Stretch& down : forward ? down_.outputs : down_.inputs) {
    for (const Stretch& across : forward ? across_.outputs : across_.inputs) {
      all.push_back(region(down, across, forward, n, depth, join));
    }
  }
  return all;
}

std::vector<Region> Geometry::forward(int64_t n, int64_t depth) const { return regions(true, n, depth, true); }

std::vector<Region> Geometry::backward(int64_t n, int64_t depth) const { return regions(false, n, depth, true); }

// A strip for each tap has the longest sums. But a tap of few channels cannot fill a tile, so those are joined.
std::vector<Strip> Geometry::strips(int64_t n, int64_t depth) const {
  constexpr int64_t kFewChannels = 8;
  std::map<std::pair<int64_t, int64_t>, std::vector<Term>> of_one_sample;
  for (const Region& region : regions(true, 1, depth, depth <= kFewChannels)) {
    for (const Run& run : region.runs) {
      std::vector<Term>& terms = of_one_sample[{run.right, run.length}];
      for (const Row& row : region.rows) {
        terms.push_back({static_cast<int32_t>(row.left + run.left), static_cast<int32_t>(row.out / output_[0])});
      }
    }
  }
  const int64_t in_size = count_of(input_);
  const int64_t out_pixels = output_[1] * output_[2];
  std::vector<Strip> all;
  for (auto& [place, terms] : of_one_sample) {
    std::ranges::sort(terms, {}, &Term::right);
    Strip& strip = all.emplace_back(Strip{.first = place.first, .rows = place.second, .pixels = std::ssize(terms)});
    strip.terms.reserve(n * strip.pixels);
    for (int64_t sample = 0; sample < n; ++sample) {
      for (const Term& term : terms) {
        strip.terms.push_back({static_cast<int32_t>(term.left + sample * in_size),
                               static_cast<int32_t>(term.right + sample * out_pixels)});
      }
    }
  }
  return all;
}

}  // namespace medley::kernels
