#include "methods/commons/noisy/bounded_sums.h"

#include <ATen/ops/cat.h>

#include <cmath>

#include "core/threads/run_context.h"
#include "data/privacy_unit.h"
#include "methods/commons/options.h"

namespace medley::commons {
namespace {

constexpr double kFarthest = 1e6;  // of a feature or a target, so that no sum overflows
constexpr double kFarthestTarget = 3;

Tensor lengths_of(const Tensor& rows) { return rows.norm(2, 1); }

// The factors that shorten vectors of these lengths to `most`, and then divide by it. 0 for what is not finite.
Tensor shortening(const Tensor& lengths, double most) { return lengths.clamp_min(most).reciprocal().nan_to_num(0); }

Tensor targets_of(const View& data, const NoisyProblem& problem) {
  Tensor targets = zeros({data.size(), problem.outputs});
  if (data.size() == 0) return targets;
  if (problem.task == TaskKind::kClassification) return targets.scatter_(1, tensor_of(data.labels()).unsqueeze(1), 1);
  return to_tensor(data.targets()).nan_to_num(0).clamp(-kFarthest, kFarthest).to(at::kFloat);
}

}  // namespace

NoisyProblem NoisyProblem::of(const Setup& setup) {
  NoisyProblem problem{.task = setup.task,
                       .outputs = setup.classes,
                       .width = setup.feature_map->width(),
                       .table = setup.type.modality == Modality::kTable,
                       .order = {kTargets, kCentre, kSpread, kCentre, kSpread, kSpread, kCentre}};
  if (Coordinates::count_for(setup) == 0) std::erase(problem.order, kSpread);
  problem.order.insert(problem.order.end(), setup.config[kSteps], kGradient);
  if (!problem.table && problem.task == TaskKind::kClassification) problem.order.emplace_back(kCalibrate);
  return problem;
}

double NoisyProblem::longest_targets() const {
  if (task == TaskKind::kRegression) return kFarthestTarget;
  return task == TaskKind::kMultilabel ? std::sqrt(outputs) : 1;
}

// Clipping bends the predicted risks, so a table's rows are seldom clipped. Wide features gain more from less noise.
double NoisyProblem::clip() const {
  const double usual_error = task == TaskKind::kMultilabel ? std::sqrt(outputs) / 2 : 1;
  return usual_error * (table ? 1.5 : 0.5);
}

std::vector<Step> NoisyProblem::steps(const Setup& setup) const {
  const auto sums = [](const char* name, std::vector<Extent> shape) {
    return statistics(name, DType::kFloat64, std::move(shape));
  };
  const Field head = weights("head", {outputs, width + 1});
  const int64_t directions = Coordinates::count_for(setup);
  std::vector<Step> all{{.name = kCoordinates, .down = Coordinates::schema(setup)}};
  all.front().down.push_back(metrics("checksum", {}));
  double left = 1;
  const auto add = [&](const char* name, Schema down, Schema up, double share) {
    const int64_t times = std::ranges::count(order, name);
    if (times == 0) return;
    all.push_back({.name = name, .down = std::move(down), .up = bounded(std::move(up), share, times)});
    left -= share;
  };
  add(kTargets, {}, {sums("patients", {}), sums("targets", {outputs})}, 0.02);
  add(kCentre, {}, {sums("offset", {width}), sums("length", {})}, 0.06);
  add(kSpread, {}, {sums("moments", {directions, directions})}, 0.12);
  add(kCalibrate, {head}, {sums("losses", {sharpenings().size(0)})}, 0.01);
  add(kGradient, {head}, {sums("gradient", {outputs, width + 1})}, left);
  return all;
}

Tensor sharpenings() { return tensor_of(Numbers{0, -1.5, -1, -0.5, 0.5, 1, 1.5, 2}).exp2().to(at::kFloat); }

BoundedSums::BoundedSums(const Setup& setup, const View& data, const Coordinates& coordinates, Tensor& lengths)
    : problem_(NoisyProblem::of(setup)),
      map_(*setup.feature_map),
      data_(data),
      coordinates_(coordinates),
      lengths_(lengths),
      weights_(tensor_of(Patients(data, setup.config).weights).to(at::kFloat)),
      targets_(targets_of(data, problem_)) {}

void BoundedSums::for_each(const std::function<void(const Tensor&, int64_t)>& visit) const {
  const int64_t batch = std::clamp<int64_t>((int64_t{1} << 20U) / problem_.width, 32, 1024);
  for (int64_t first = 0; first < data_.size(); first += batch) {
    check_stop();
    const Tensor features = map_.features(data_, first, std::min(batch, data_.size() - first));
    visit(features.sub_(coordinates_.centre).nan_to_num_(0).clamp_(-kFarthest, kFarthest), first);
  }
}

Message BoundedSums::answer(const std::string& step, const Message& down) const {
  if (step == kCentre) return centre_sums();
  if (step == kSpread) return spread_sums();
  if (step == kGradient) return gradient_sums(down["head"]);
  if (step == kCalibrate) return calibration_sums(down["head"]);
  const Tensor factors = weights_ * shortening(lengths_of(targets_), problem_.longest_targets());
  return {{"patients", kOfPatients * weights_.sum(at::kDouble)},
          {"targets", kOfTargets * targets_.to(at::kDouble).t().mv(factors.to(at::kDouble))}};
}

Message BoundedSums::centre_sums() const {
  Tensor offset = zeros({problem_.width}, DType::kFloat64);
  Tensor length = zeros({}, DType::kFloat64);
  for_each([&](const Tensor& centred, int64_t first) {
    const Tensor x = coordinates_.apply(centred).nan_to_num_(0, 0, 0);
    const Tensor weights = weights_.narrow(0, first, x.size(0));
    offset += x.t().mv(weights * shortening(lengths_of(x), kLongestOffset));
    length += weights.dot((lengths_of(x).log() / kLongestLogarithm).clamp(-1, 1));
  });
  return {{"offset", kOfOffset * offset}, {"length", kOfLength * length}};
}

Message BoundedSums::spread_sums() const {
  const int64_t count = coordinates_.scales.size(0);
  Tensor moments = zeros({count, count}, DType::kFloat64);
  for_each([&](const Tensor& centred, int64_t first) {
    const Tensor along = centred.mm(coordinates_.directions.t()) * coordinates_.scales;
    const Tensor units =
        along * (weights_.narrow(0, first, along.size(0)).sqrt() * shortening(lengths_of(along), 1e-12)).unsqueeze(1);
    moments += units.t().mm(units);
  });
  return {{"moments", moments}};
}

Message BoundedSums::gradient_sums(const Tensor& head) const {
  if (!lengths_.defined()) {
    const Tensor lengths = zeros({data_.size()});
    for_each([&](const Tensor& centred, int64_t first) {
      lengths.narrow(0, first, centred.size(0)).copy_(lengths_of(coordinates_.apply(centred)));
    });
    lengths_ = lengths;
  }
  Tensor slopes = zeros({problem_.outputs, problem_.width}, DType::kFloat64);
  Tensor biases = zeros({problem_.outputs, 1}, DType::kFloat64);
  for_each([&](const Tensor& centred, int64_t first) {
    const auto own = [&](const Tensor& all) { return all.narrow(0, first, centred.size(0)); };
    Tensor predicted = scores_of(head, centred);
    if (problem_.task != TaskKind::kRegression)
      predicted = problem_.task == TaskKind::kMultilabel ? predicted.sigmoid() : predicted.softmax(1);
    Tensor errors = (predicted - own(targets_)).nan_to_num(0, 0, 0);
    const Tensor lengths = lengths_of(errors) * own(lengths_).hypot(coordinates_.constant);
    errors = (errors * (own(weights_) * shortening(lengths, problem_.clip())).unsqueeze(1)).t().contiguous();
    slopes += errors.mm(centred);
    biases += errors.sum(1, true);
  });
  return {{"gradient", at::cat({coordinates_.apply(slopes), biases * coordinates_.constant}, 1)}};
}

Message BoundedSums::calibration_sums(const Tensor& head) const {
  constexpr double kUsualLength = 0.5;
  Tensor total = zeros({sharpenings().size(0)}, DType::kFloat64);
  for_each([&](const Tensor& centred, int64_t first) {
    const auto own = [&](const Tensor& all) { return all.narrow(0, first, centred.size(0)); };
    const Tensor predicted = (scores_of(head, centred) * sharpenings().view({-1, 1, 1})).softmax(2);
    Tensor losses = (predicted - own(targets_)).square().sum(2).t().nan_to_num(0);
    losses = losses - losses.mean(1, true);
    total += losses.t().mv(own(weights_) * shortening(lengths_of(losses), kUsualLength));
  });
  return {{"losses", total}};
}

}  // namespace medley::commons
