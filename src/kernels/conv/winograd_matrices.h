// The matrices of Winograd's F(4, r), which has 4 outputs of an r-tap filter g on inputs d as Aᵀ[(G g) ⊙ (Bᵀ d)].
// See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
#pragma once

#include <array>

namespace medley::kernels::winograd {

constexpr int kOutputs = 4;

/// A row for each point at which the polynomials are evaluated: 0, then pairs p and −p, then infinity. So the rows of
/// a pair differ only in the signs of their odd columns, which halves the work of applying them.
template <int kSide, int kColumns>
using Matrix = std::array<std::array<float, kColumns>, kSide>;

template <int kTaps>
struct Matrices {
  static constexpr int kSide = kOutputs + kTaps - 1;

  Matrix<kSide, kSide> input{};      ///< Bᵀ
  Matrix<kSide, kTaps> filter{};     ///< G
  Matrix<kSide, kOutputs> output{};  ///< A

  constexpr Matrices() {
    // Points whose powers stay near 1 lose the fewest digits.
    const std::array<double, 7> points = kTaps == 3 ? std::array<double, 7>{0, 0.625, -0.625, 1.5, -1.5}
                                                    : std::array<double, 7>{0, 0.5, -0.5, 1, -1, 2, -2};
    for (int row = 0; row < kSide; ++row) {
      std::array<double, kSide + 1> product{1};  // of x − p, over the other finite points
      double at_own_point = 1;
      for (int other = 0; other < kSide - 1; ++other) {
        if (other == row) continue;
        for (int j = kSide; j >= 0; --j) product[j] = (j > 0 ? product[j - 1] : 0) - points[other] * product[j];
        if (row < kSide - 1) at_own_point *= points[row] - points[other];
      }
      for (int j = 0; j < kSide; ++j) input[row][j] = static_cast<float>(product[j]);
      if (row == kSide - 1) break;
      double power = 1;
      for (int j = 0; j < kSide; ++j, power *= points[row]) {
        if (j < kTaps) filter[row][j] = static_cast<float>(power / at_own_point);
        if (j < kOutputs) output[row][j] = static_cast<float>(power);
      }
    }
    filter.back().back() = 1;
    output.back().back() = 1;
  }
};

}  // namespace medley::kernels::winograd
