#include "methods/commons/problem.h"

#include <ATen/ops/linalg_cholesky_ex.h>
#include <ATen/ops/linalg_solve_triangular.h>

#include "core/threads/run_context.h"
#include "data/reading.h"
#include "data/split/partition.h"
#include "medley/errors.h"
#include "methods/commons/options.h"

namespace medley::commons {
namespace {

// A band of columns at a time. On a whole wide matrix, libtorch takes longer to transpose it than to factorise it.
bool factorise(const Tensor& matrix, double ridge, const Tensor& factor) {
  constexpr int64_t kBand = 192;
  for (int64_t first = 0; first < matrix.size(0); first += kBand) {
    check_stop();
    const int64_t size = std::min(kBand, matrix.size(0) - first);
    const Tensor done = factor.slice(0, first).slice(1, 0, first);
    const Tensor band = matrix.slice(0, first).narrow(1, first, size).addmm(done, done.slice(0, 0, size).t(), 1, -1);
    band.diagonal().add_(ridge);
    const auto [corner, failure] = at::linalg_cholesky_ex(band.slice(0, 0, size));
    if (failure.item<int>() != 0) return false;
    const Tensor columns = factor.slice(0, first).narrow(1, first, size);
    columns.slice(0, 0, size).copy_(corner);
    columns.slice(0, size).copy_(at::linalg_solve_triangular(corner.t(), band.slice(0, size), true, false));
  }
  return true;
}

}  // namespace

Problem Problem::of(const Setup& setup) {
  constexpr int64_t kMostForNewton = 800;  // parameters; each step sends three times their square
  const Config& config = setup.config;
  Problem problem{.classes = setup.classes,
                  .width = setup.feature_map->width(),
                  .words = setup.type.modality == Modality::kText,
                  .penalty = config[kPenalty]};
  if (config.given(kShrinkage)) problem.shrinkage = config[kShrinkage];
  if (config.given(kTemperature)) problem.temperature = config[kTemperature];
  // A step needs the features of all rows in the sums, and those of an earlier stage are gone.
  if (config[kRefine] == 0 || has_stages(config)) return problem;
  problem.coefficients =
      setup.type.modality == Modality::kTable && problem.classes * (problem.width + 1) <= kMostForNewton;
  problem.refinement = problem.coefficients ? Refinement::kNewton : Refinement::kGradient;
  problem.clustered = problem.coefficients && has_robust_errors(config);
  return problem;
}

Tensor scores_of(const Tensor& heads, const Tensor& features) {
  const int64_t width = features.size(1);
  const Tensor flat = heads.reshape({-1, width + 1});
  Shape shape = heads.sizes().slice(0, heads.dim() - 1).vec();
  shape.push_back(features.size(0));
  return flat.narrow(1, width, 1).addmm(flat.narrow(1, 0, width), features.t()).view(shape).mT();
}

Predictor linear_predictor(const char* name, const Model& model, const std::shared_ptr<const FeatureMap>& map,
                           const Tensor& heads, double network_share) {
  const auto rule = [&](Fit fit) {
    return Rule{.kind = Rule::Kind::kFixed,
                .weight = heads[fit].slice(1, 0, -1),
                .bias = heads[fit].select(1, -1),
                .scale = network_share,
                .map = map};
  };
  return {.name = name, .model = model, .decide = rule(kFinal), .on_validation = rule(kTuning)};
}

Cohort clients_where(const Tensor& mask) {
  const Array found = to_array(mask.nonzero());
  return {found.values<int64_t>().begin(), found.values<int64_t>().end()};
}

Tensor log_prior(const Tensor& counts) { return (counts.to(at::kFloat) + 0.1).log().log_softmax(-1); }

Tensor cholesky_with_ridge(const Tensor& matrix, double ridge) {
  constexpr int kMostAttempts = 24;
  Tensor factor = zeros(matrix.sizes().vec(), matrix.scalar_type() == at::kDouble ? DType::kFloat64 : DType::kFloat32);
  for (int attempt = 0; attempt < kMostAttempts; ++attempt, ridge *= 10) {
    if (factorise(matrix, ridge, factor)) return factor;
  }
  throw Diverged("commons: the summed statistics cannot be solved. Look for extreme values in the data");
}

}  // namespace medley::commons
