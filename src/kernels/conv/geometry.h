// Which pixels of a convolution's input meet which of its output, and through which taps. Padding meets nothing, so
// no work is spent on it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/product.h"
#include "medley/graph.h"

namespace medley::kernels {

/// The pixels of one side that are reached through the same taps, and so can share a tile.
struct Region {
  std::vector<Row> rows;  ///< Sample by sample.
  std::vector<Run> runs;
  int64_t pixels = 0;  ///< In one sample.

  std::span<const Row> rows_of(int64_t n) const { return std::span(rows).first(n * pixels); }
};

/// Some rows of the weights' panels, and all the pairs of pixels that meet in them.
struct Strip {
  int64_t first = 0;
  int64_t rows = 0;
  std::vector<Term> terms;  ///< Sample by sample: an offset in the input, and the number of an output pixel.
  int64_t pixels = 0;       ///< In one sample.

  std::span<const Term> terms_of(int64_t n) const { return std::span(terms).first(n * pixels); }
};

class Geometry {
 public:
  Geometry(const layer::Conv& conv, const Shape& input, const Shape& output);

  const layer::Conv& conv() const { return conv_; }
  const Shape& input() const { return input_; }
  const Shape& output() const { return output_; }
  /// The taps, numbered row by row, that ever fall on a pixel. On the smallest maps most do not.
  const std::vector<int64_t>& live_taps() const { return live_taps_; }
  /// The pairs of an input and an output pixel that meet in one sample.
  int64_t meetings() const;

  /// The output of up to `n` samples, as sums over the input. Each live tap has `depth` rows of the panels.
  std::vector<Region> forward(int64_t n, int64_t depth) const;
  /// The input, as sums over the output.
  std::vector<Region> backward(int64_t n, int64_t depth) const;
  std::vector<Strip> strips(int64_t n, int64_t depth) const;

 private:
  // Along one axis, the positions of one side that have the same taps.
  struct Stretch {
    std::vector<int64_t> taps;       // counted among the axis's live ones
    std::vector<int64_t> steps;      // from the first tap's position on the other side to each tap's
    std::vector<int64_t> positions;  // on this side
    std::vector<int64_t> sources;    // of the first tap, on the other side
  };

  struct Axis {
    Axis(int64_t in, int64_t out, int64_t size, int64_t stride, int64_t padding, int64_t dilation);

    std::vector<int64_t> live_taps;
    std::vector<Stretch> outputs;
    std::vector<Stretch> inputs;
  };

  Region region(const Stretch& down, const Stretch& across, bool forward, int64_t n, int64_t depth, bool join) const;
  std::vector<Region> regions(bool forward, int64_t n, int64_t depth, bool join) const;

  layer::Conv conv_;
  Shape input_;
  Shape output_;
  Axis down_;
  Axis across_;
  std::vector<int64_t> live_taps_;
};

}  // namespace medley::kernels
