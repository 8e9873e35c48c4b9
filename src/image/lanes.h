// The inner loops of the image operations, in vector code for each instruction set.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace medley::lanes {

/// x = a·x + b·y + offset.
void blend(float* x, float a, const float* y, float b, float offset, int64_t count);

/// Holds values to 0 … 255, and perhaps rounds them.
void clip(float* values, int64_t count, bool round);

/// One term of a weighted sum of rows.
struct Tap {
  int64_t source;
  float weight;
};

/// to = Σ weight · (row `source` of `from`), for rows of `width` values.
void mix_rows(const float* from, int64_t width, std::span<const Tap> taps, float* to);

/// The output point (x, y) shows the input point (m₀x + m₁y + m₂, m₃x + m₄y + m₅). Pixels' centres are at halves.
using Affine = std::array<float, 6>;

/// Pillow's affine transform of a plane: black outside the input, and bilinear values cut down to whole ones.
void warp(const float* from, int64_t height, int64_t width, const Affine& map, bool bilinear, float* to);

/// Turns the hue of three planes, which lie one after another, by `turns` of the whole circle.
void turn_hue(float* planes, int64_t area, float turns);

}  // namespace medley::lanes
