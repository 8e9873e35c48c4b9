#include "methods/commons/learner.h"

#include <ATen/ops/kron.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/stack.h>

#include <cmath>

namespace medley::commons {
namespace {

constexpr const char* kChoose = "choose";
constexpr const char* kGradient = "gradient";
constexpr const char* kSearch = "search";

Numbers shrinkages_of(const Problem& problem) {
  return problem.shrinkage ? Numbers{*problem.shrinkage} : Numbers{0.003, 0.015, 0.06, 0.25, 1, 4};
}

Numbers temperatures_of(const Problem& problem) {
  if (problem.temperature) return {*problem.temperature};
  Numbers all;
  for (int step = -1; step <= 24; ++step) all.push_back(std::exp2(step / 2.0));
  return all;
}

// Each λ's head at each temperature, with the temperature changing fastest.
Tensor choices_of(const Problem& problem) {
  const Tensor each = tensor_of(shrinkages_of(problem)).fill_(1).diag();
  return at::kron(each, tensor_of(temperatures_of(problem)).reciprocal().unsqueeze(1)).to(at::kFloat);
}

// Multiples of the head, the new direction and the last step. The first changes nothing.
Tensor moves() { return grid_of({{1, 0.9, 1.1}, {0, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28}, {0, 0.5, 1}}); }

// Over the training rows.
Tensor softmax_gradient(const Tensor& head, const SiteRows& rows) {
  const Tensor prior = log_prior(rows.counts[kTuning]);
  Tensor gradient = zeros(head.sizes().vec());
  rows.training.for_each([&](const Tensor& features, const Tensor& labels) {
    const Tensor p = (scores_of(head, features) + prior).softmax(1);
    // Subnormal numbers would slow the product many times over.
    const Tensor errors = p * p.gt(1e-12) - at::one_hot(labels, head.size(0));
    gradient.slice(1, 0, -1).addmm_(errors.t(), features);
    gradient.select(1, -1).add_(errors.sum(0));
  });
  return gradient;
}

}  // namespace

std::vector<Step> learner_steps(const Problem& problem) {
  const auto heads = [&](int64_t count) { return Schema{weights("heads", problem.heads(count))}; };
  const int64_t shrinkages = std::ssize(shrinkages_of(problem));
  std::vector<Step> steps{
      {.name = kChoose,
       .down = heads(shrinkages),
       .up = summed({metrics("losses", {2, shrinkages * std::ssize(temperatures_of(problem))}), counts("rows", {})})}};
  if (problem.refinement == Refinement::kNewton) steps.push_back(newton_step(problem));
  if (problem.refinement != Refinement::kGradient) return steps;
  const std::vector<Extent> head{problem.classes, problem.width + 1};
  steps.push_back({.name = kGradient,
                   .down = {weights("head", head)},
                   .up = summed({statistics("gradient", DType::kFloat32, head)})});
  steps.push_back({.name = kSearch, .down = heads(3), .up = summed({metrics("losses", {moves().size(0)})})});
  return steps;
}

Message answer(const Problem& problem, const std::string& step, const Message& down, const SiteRows& rows) {
  if (step == kChoose) {
    return {{"losses", validation_losses(down["heads"], choices_of(problem), rows)},
            {"rows", scalar_of(rows.validation.size())}};
  }
  if (step == kGradient) return {{"gradient", softmax_gradient(down["head"], rows)}};
  if (step == kSearch) return {{"losses", validation_losses(down["heads"], moves(), rows)[0]}};
  return newton_sums(problem, down, rows);
}

void Learner::add(const Tensors& sums, const std::function<Message(const Request&)>& ask, bool refine) {
  const bool afresh = totals_.empty();
  for (const Field& field : sums_schema(problem_)) {
    const Tensor& more = sums.at(field.name);
    totals_[field.name] = afresh ? more : totals_.at(field.name) + more;
  }
  precondition_ = nullptr;
  direction_ = last_step_ = Tensor();
  choose(ask);
  enter(Phase::kDone);
  if (refine && problem_.refinement == Refinement::kGradient) {
    last_step_ = zeros(heads_[kTuning].sizes().vec());
    enter(Phase::kGradient);
  } else if (refine && problem_.refinement == Refinement::kNewton) {
    logistic_.restart(counts()[kFinal].gt(0));
    enter(Phase::kNewton);
  }
}

void Learner::choose(const std::function<Message(const Request&)>& ask) {
  const Numbers shrinkages = shrinkages_of(problem_);
  const Numbers temperatures = temperatures_of(problem_);
  std::vector<Tensor> candidates(shrinkages.size());
  {
    const Discriminant tuning(problem_, totals_, kTuning);
    std::ranges::transform(shrinkages, candidates.begin(), [&](double shrinkage) { return tuning.head(shrinkage); });
  }
  const Message total = ask({kChoose, {{"heads", at::stack(candidates)}}});
  const double rows = total.fields().empty() ? 0 : total["rows"].item<double>();
  // With nothing to choose on, λ is 1 and T is 4.
  size_t shrinkage = std::min<size_t>(4, shrinkages.size() - 1);
  size_t temperature = std::min<size_t>(5, temperatures.size() - 1);
  if (rows > 0) {
    // One more row, with a label at random, keeps a few rows that are all right from choosing certainty.
    const auto best = (total["losses"][0] + total["losses"][1] / rows).argmin().item<int64_t>();
    shrinkage = best / temperatures.size();
    temperature = best % temperatures.size();
  }
  choice_ = tensor_of(Numbers{shrinkages[shrinkage], temperatures[temperature]});
  const Tensor heads =
      at::stack({candidates[shrinkage], Discriminant(problem_, totals_, kFinal).head(shrinkages[shrinkage])});
  heads_ = heads.where(heads.le(kNever), heads / temperatures[temperature]);
}

std::optional<Request> Learner::request() const {
  switch (phase()) {
    case Phase::kGradient:
      return Request{kGradient, {{"head", heads_[kTuning]}}};
    case Phase::kSearch:
      return Request{kSearch, {{"heads", at::stack({heads_[kTuning], direction_, last_step_})}}};
    case Phase::kNewton:
      return Request{newton_step(problem_).name, logistic_.request()};
    default:
      return std::nullopt;
  }
}

void Learner::receive(const Message& total, bool same_rows) {
  if (phase() == Phase::kGradient) return take_direction(total["gradient"].to(at::kFloat));
  if (phase() == Phase::kSearch) return take_step(total["losses"]);
  if (!same_rows) logistic_.forget_losses();
  if (!logistic_.receive(total)) return;
  heads_ = logistic_.heads();
  heads_.select(2, problem_.width).sub_(log_prior(counts()));
  enter(Phase::kFitted);
}

// The direction is scaled so that it moves a typical score by about 1.
void Learner::take_direction(const Tensor& gradient) {
  if (!precondition_) precondition_ = Discriminant(problem_, totals_, kTuning).preconditioner();
  const Tensor mean = gradient / counts()[kTuning].sum();
  const Tensor steepest = precondition_(mean);
  const Tensor size = ((steepest * mean).sum() / problem_.classes).clamp_min(1e-24).sqrt();
  direction_ = -steepest / size;
  enter(Phase::kSearch);
}

// The validation rows choose how far to go. Refining ends once the best of the moves gains no more than chance would.
// The final fit makes the same move. Gradients of its own would be unstable at lengths that were chosen for others.
void Learner::take_step(const Tensor& losses) {
  constexpr double kChance = 1.5;  // half a nat for each of the three numbers that are chosen
  const auto best = losses.argmin().item<int64_t>();
  if ((losses[0] - losses[best]).item<double>() <= kChance) {
    direction_ = last_step_ = Tensor();
    precondition_ = nullptr;
    return enter(Phase::kDone);
  }
  const Tensor move = moves()[best];
  last_step_ = move[1] * direction_ + move[2] * last_step_;
  heads_ = heads_.where(heads_.le(kNever), move[0] * heads_ + last_step_);
  enter(Phase::kGradient);
}

void Learner::state(State& state, const std::string& name) {
  state(name + "/totals", totals_)(name + "/heads", heads_)(name + "/choice", choice_)(name + "/phase", phase_);
  state(name + "/direction", direction_)(name + "/last_step", last_step_);
  logistic_.state(state, name + "/logistic");
}

}  // namespace medley::commons
