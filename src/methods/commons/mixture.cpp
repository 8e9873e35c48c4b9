#include "methods/commons/mixture.h"

#include <cmath>

#include "methods/commons/site_rows.h"

namespace medley::commons {
namespace {

constexpr double kBarred = -1e9;

Tensor share_of(Source source) { return mixtures().select(1, source).to(at::kDouble); }

// Before any validation row, the shares should add up to about 1.
Tensor log_prior_of_mixtures(bool with_network) {
  constexpr double kSpread = 0.2;
  const Tensor prior = -((mixtures().to(at::kDouble).sum(1) - 1) / kSpread).square() / 2;
  return with_network ? prior : prior.masked_fill(share_of(kOwnNetwork).gt(0), kBarred);
}

// A share that rounds to nothing is dropped, and with it the work of computing its scores.
Tensor mean_shares(const Tensor& log_weights) {
  return (mixtures().to(at::kDouble).t().mv(log_weights.softmax(0)) * 100).round() / 100;
}

}  // namespace

Tensor mixtures() {
  return grid_of({{0, 0.25, 0.5, 0.7, 0.85, 1, 1.15}, {0, 0.1, 0.25, 0.5, 0.75, 1}, {0, 0.1, 0.2, 0.3, 0.5, 0.75, 1}});
}

Tensor regrets_of(const Tensor& losses, int64_t rows) {
  constexpr double kMostForARow = 0.25;
  return (losses - losses.min()).clamp_max(kMostForARow * static_cast<double>(rows));
}

Tensor shares_alone(const Tensor& losses, bool with_network) {
  return mean_shares(log_prior_of_mixtures(with_network).masked_fill(share_of(kPooledHead).gt(0), kBarred) - losses);
}

Tensor shares_in_federation(const Tensor& losses, const Tensor& regrets, bool with_network) {
  constexpr double kUnlikeTheRest = 0.05;  // the chance of that, before the site's own rows are seen
  constexpr double kForThePool = 10;       // nats for each share of a local model
  const Tensor any = log_prior_of_mixtures(with_network);
  const Tensor usual = any - kForThePool * (share_of(kLocalHead) + share_of(kOwnNetwork)) - regrets;
  const Tensor prior =
      (usual.log_softmax(0) + std::log(1 - kUnlikeTheRest)).logaddexp(any.log_softmax(0) + std::log(kUnlikeTheRest));
  return mean_shares(prior - losses);
}

}  // namespace medley::commons
