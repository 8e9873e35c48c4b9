#include "methods/commons/regression/site_sums.h"

#include <ATen/ops/_unique2.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "methods/commons/inference.h"
#include "methods/commons/options.h"

namespace medley::commons {

RegressionProblem RegressionProblem::of(const Setup& setup) {
  constexpr int64_t kMostValues = int64_t{1} << 24U;
  const bool table = setup.type.modality == Modality::kTable;
  RegressionProblem problem{.task = setup.task,
                            .outputs = setup.classes,
                            .width = setup.feature_map->width(),
                            .penalties = setup.config[kPenalties],
                            .coefficients = table,
                            .clustered = table && has_robust_errors(setup.config)};
  std::ranges::sort(problem.penalties, std::greater{});
  if (problem.penalties.empty()) setup.config.refuse(kPenalties, "give at least one");
  if (const int64_t values = count_of({kFolds, problem.outputs, problem.width + 1, problem.width + 1});
      values > kMostValues) {
    setup.config.refuse(
        options::kDataPath,
        fmt::format("with {} features and {} outputs, a step of commons would send {} numbers, and the limit is {}. "
                    "Use fewer columns, labels or words, a smaller method.commons.width, or another method",
                    with_commas(problem.width), with_commas(problem.outputs), with_commas(values),
                    with_commas(kMostValues)));
  }
  return problem;
}

std::vector<Step> RegressionProblem::steps() const {
  const int64_t size = width + 1;
  const auto newton = [&](const char* name, int64_t count) {
    return Step{.name = name,
                .down = {{"parameters", Content::kWeights, DType::kFloat64, {count, outputs, size}},
                         {"active", Content::kMetrics, DType::kBool, {count, outputs}}},
                .up = summed({metrics("loss", {count, outputs}), metrics("held_out", {count, outputs}),
                              statistics("gradient", DType::kFloat64, {count, outputs, size}),
                              statistics("hessian", DType::kFloat64, {count, outputs, size, size})})};
  };
  std::vector<Step> all{newton(kNewton, models())};
  if (penalties.size() > 1) all.push_back(newton(kCrossValidate, kFolds));
  if (!coefficients) return all;
  Schema sums{counts("rows", {}), counts("sites", {}), counts("clusters", {})};
  if (clustered) sums.push_back(statistics("meat", DType::kFloat64, {outputs, size, size}));
  if (task == TaskKind::kSurvival)
    sums.insert(sums.end(), {metrics("log_times", {3}), statistics("schoenfeld", DType::kFloat64, {2, size})});
  all.push_back({.name = kInference,
                 .down = {{"parameters", Content::kWeights, DType::kFloat64, {outputs, size}}},
                 .up = summed(sums)});
  return all;
}

RegressionRows::RegressionRows(const Setup& setup, const Context& context)
    : task_(setup.task), training_(context.data()), training_size_(training_.size()) {
  std::vector<View> parts{training_};
  if (setup.config[options::kCommonValidation] == 0 && context.held_out().size() > 0)
    parts.push_back(context.held_out());
  std::vector<Tensor> features;
  std::vector<Tensor> targets;
  std::vector<int64_t> groups;
  for (const View& part : parts) {
    features.push_back(setup.feature_map->features(part, 0, part.size()));
    targets.push_back(to_tensor(part.targets()));
    std::ranges::copy(part.groups(), std::back_inserter(groups));
  }
  x_ = at::cat(features).to(at::kDouble);
  x_ = at::cat({x_, x_.new_ones({x_.size(0), 1})}, 1);
  targets_ = at::cat(targets);
  groups_ = groups.empty() ? at::arange(x_.size(0), x_.options().dtype(at::kLong))
                           : std::get<1>(at::_unique2(tensor_of(groups), true, true));
  // Sites begin with different folds, so that those with few rows do not all fill the first.
  folds_ = (groups_.narrow(0, 0, training_size_) + context.client()).remainder(kFolds);
}

RegressionRows RegressionRows::on_top_of(const Tensor& heads) const {
  RegressionRows rows = *this;
  rows.heads_ = heads.to(at::kDouble);
  return rows;
}

Sample RegressionRows::sample_for(int64_t model, int64_t output) const {
  const int64_t rows = model == kTuning ? training_size_ : x_.size(0);
  const Tensor x = x_.narrow(0, 0, rows);
  const Tensor targets = targets_.narrow(0, 0, rows);
  return {.x = model == kUnpenalisedModel ? as_statisticians_code(x, training_) : x,
          .y = task_ == TaskKind::kSurvival ? targets : targets.select(1, output),
          .offset = heads_.defined() ? x.mv(heads_[model][output]) : x.new_zeros({rows})};
}

Message RegressionRows::newton_sums(const std::string& step, const Message& down) const {
  const Tensor& parameters = down["parameters"];
  const Shape shape = parameters.sizes().vec();
  const Tensor loss = parameters.new_zeros({shape[0], shape[1]});
  const Tensor held_out = loss.clone();
  const Tensor gradient = parameters.new_zeros(shape);
  const Tensor hessian = parameters.new_zeros({shape[0], shape[1], shape[2], shape[2]});
  for (int64_t model = 0; model < shape[0]; ++model) {
    for (int64_t output = 0; output < shape[1]; ++output) {
      if (!down["active"][model][output].item<bool>()) continue;
      const bool fold = step == kCrossValidate;
      const Sample all = sample_for(fold ? int64_t{kTuning} : model, output);
      const Derivatives found =
          derivatives_at(task_, fold ? all.rows(folds_.ne(model).nonzero().flatten()) : all, parameters[model][output],
                         !fold && model == kUnpenalisedModel ? Intercept::kOwn : Intercept::kShared);
      loss[model][output].copy_(found.loss);
      gradient[model][output].copy_(found.gradient);
      hessian[model][output].copy_(found.hessian);
      // As a difference it holds for Cox's model too, whose rows are not independent (Verweij and van Houwelingen,
      // 1993).
      if (fold) held_out[model][output].copy_(loss_at(task_, all, parameters[model][output]) - found.loss);
    }
  }
  return {{"loss", loss}, {"held_out", held_out}, {"gradient", gradient}, {"hessian", hessian}};
}

Message RegressionRows::inference_sums(const RegressionProblem& problem, const Tensor& parameters) const {
  const auto clusters = groups_.max().item<int64_t>() + 1;
  Tensors sums{{"rows", scalar_of(x_.size(0))},
               {"sites", scalar_of(int64_t{1})},
               {"clusters", scalar_of(problem.clustered ? clusters : 0)}};
  std::vector<Tensor> meats;
  for (int64_t output = 0; output < problem.outputs && problem.clustered; ++output)
    meats.push_back(
        cluster_products(row_gradients(task_, sample_for(kUnpenalisedModel, output), parameters[output]), groups_));
  if (problem.clustered) sums["meat"] = at::stack(meats);
  if (task_ != TaskKind::kSurvival) return Message(sums);

  const auto [times, residuals] = schoenfeld_residuals(sample_for(kUnpenalisedModel, 0), parameters[0]);
  const Tensor counted = times.gt(0).to(at::kDouble);  // An event at time 0 has no logarithm.
  const Tensor log_times = times.log().masked_fill(times.le(0), 0);
  sums["log_times"] = at::stack({counted.sum(), log_times.sum(), log_times.square().sum()});
  sums["schoenfeld"] = at::stack({counted, log_times}).mm(residuals);
  return Message(sums);
}

Message RegressionRows::answer(const RegressionProblem& problem, const std::string& step, const Message& down) const {
  return step == kInference ? inference_sums(problem, down["parameters"]) : newton_sums(step, down);
}

}  // namespace medley::commons
