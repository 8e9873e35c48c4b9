// What all parts of Commons agree on.
#pragma once

#include <optional>

#include "methods/internals.h"

namespace medley::commons {

/// Every model is fitted twice, and the two are stacked in this order. The tuning fit has seen only training rows, so
/// validation rows can judge it. The final fit repeats its choices with the validation rows added.
enum Fit : uint8_t { kTuning, kFinal };
inline constexpr int64_t kFits = 2;

/// A head is float32 [classes, width + 1], with the bias last. This is the bias of a class that is never predicted.
inline constexpr double kNever = -1e9;

/// How a head is improved after the first sums.
enum class Refinement : uint8_t { kNone, kNewton, kGradient };

struct Problem {
  int64_t classes = 0;
  int64_t width = 0;
  bool words = false;  ///< The features say which words are present, and have no Gram matrix.
  Refinement refinement = Refinement::kNone;
  std::optional<double> shrinkage;
  std::optional<double> temperature;
  double penalty = 1;
  /// Whether an unpenalised fit with standard errors is made beside the two.
  bool coefficients = false;
  bool clustered = false;  ///< Whether its errors allow for the groups.
  /// If the features were rotated into the span of a few rows: how many more there are, all of them zero.
  int64_t hidden_width = 0;

  static Problem of(const Setup& setup);

  /// The type of sums. Narrow ones can afford float64.
  DType precision() const { return width + hidden_width <= 512 ? DType::kFloat64 : DType::kFloat32; }
  at::ScalarType scalar_type() const { return precision() == DType::kFloat64 ? at::kDouble : at::kFloat; }
  std::vector<Extent> heads(int64_t count) const { return {count, classes, width + 1}; }
};

/// A field of sums over a site's rows.
inline Field statistics(std::string name, DType dtype, std::vector<Extent> shape) {
  return {std::move(name), Content::kStatistics, dtype, std::move(shape)};
}

/// The scores [..., rows, classes] that heads [..., classes, width + 1] give to features [rows, width].
Tensor scores_of(const Tensor& heads, const Tensor& features);

/// That of heads [fits, outputs, width + 1], with a share of the network's own scores.
Predictor linear_predictor(const char* name, const Model& model, const std::shared_ptr<const FeatureMap>& map,
                           const Tensor& heads, double network_share);

Cohort clients_where(const Tensor& mask);

/// The logarithms of class shares, from counts [..., classes]. A class with no row counts as a tenth of one.
Tensor log_prior(const Tensor& counts);

/// The lower Cholesky factor of matrix + ridge · I, of which only the lower triangle is read. Where rounding has made
/// that indefinite, the ridge is raised until it is not.
Tensor cholesky_with_ridge(const Tensor& matrix, double ridge);

}  // namespace medley::commons
