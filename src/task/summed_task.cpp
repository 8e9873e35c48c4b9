#include "task/summed_task.h"

#include <ATen/ops/cat.h>

#include "medley/message.h"

namespace medley {
namespace {

constexpr const char* kSumsField = "sums";

class SumScorer : public Scorer {
 public:
  SumScorer(const SummedTask& task, const View& data) : task_(task), data_(data) {}

  void add(const Tensor& /*decisions*/, const Tensor& scores) override {
    if (!scores.defined()) throw RunError("a predictor for {} must be a Rule", task_.name());
    scores_.push_back(scores.to(at::kCPU, at::kDouble));
  }

  Statistics finish() const override {
    if (scores_.empty()) return {};
    const Tensor scores = at::cat(scores_);
    const auto unscored = scores.isfinite().all(1).logical_not().sum().item<double>();
    Statistics statistics{.sums = {static_cast<double>(data_.size()), unscored}};
    if (unscored == 0)
      std::ranges::copy(task_.own_sums(scores, to_host_tensor(data_.targets())), std::back_inserter(statistics.sums));
    return statistics;
  }

 private:
  const SummedTask& task_;
  const View& data_;
  std::vector<Tensor> scores_;
};

}  // namespace

Tensor SummedTask::targets(const View& data, std::span<const int64_t> positions) const {
  return to_tensor(data.part(positions).targets());
}

std::unique_ptr<Scorer> SummedTask::scorer(const View& data, int64_t /*width*/) const {
  return std::make_unique<SumScorer>(*this, data);
}

Schema SummedTask::statistics_schema(int64_t width, int64_t sets) const {
  return {metrics(kSumsField, {sets, sums_size(width)})};
}

Arrays SummedTask::pack(std::span<const Statistics> sets, int64_t width) const {
  Numbers all;
  for (const Statistics& set : sets) {
    const size_t end = all.size() + sums_size(width);
    std::ranges::copy(set.sums, std::back_inserter(all));
    all.resize(end);
  }
  return {{kSumsField, Array::from(all, {std::ssize(sets), sums_size(width)})}};
}

void SummedTask::unpack(const Arrays& fields, int64_t width, std::span<Statistics> sets) const {
  if (!fields.at(kSumsField).all_finite()) throw RunError("\"{}\" holds NaN or infinity", kSumsField);
  auto next = fields.at(kSumsField).values<double>().begin();
  for (Statistics& set : sets) {
    set.sums.assign(next, next + sums_size(width));
    within(set.sums[1], 0, within(set.sums[0], 0, kMostScoredSamples, kSumsField), kSumsField);
    next += sums_size(width);
  }
}

Named<Figure> SummedTask::measures(const Statistics& statistics, const Target& target) const {
  Numbers sums = statistics.sums;
  sums.resize(sums_size(std::ssize(target.names)));
  Named<Figure> all = measures_of(std::span(sums).subspan(kOwnSumsFrom), sums[0], target);
  for (auto& [measure, value] : all) {
    if (sums[0] == 0 || sums[1] > 0) value.reset();
  }
  return all;
}

}  // namespace medley
