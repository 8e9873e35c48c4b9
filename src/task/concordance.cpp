#include "task/concordance.h"

#include <cmath>

namespace medley {
namespace {

// How many samples so far have each rank of risk, as a Fenwick tree.
class RiskCounts {
 public:
  explicit RiskCounts(size_t ranks) : tree_(ranks + 1) {}

  void add(size_t rank) {
    for (size_t at = rank + 1; at < tree_.size(); at += at & -at) ++tree_[at];
    ++total_;
  }
  double total() const { return total_; }
  /// With half of those that have this very rank.
  double lower_than(size_t rank) const { return (below(rank) + below(rank + 1)) / 2; }

 private:
  double below(size_t rank) const {
    double count = 0;
    for (size_t at = rank; at > 0; at -= at & -at) count += tree_[at];
    return count;
  }

  std::vector<double> tree_;
  double total_ = 0;
};

struct FollowUp {
  std::pair<double, bool> end;  // the time, and whether it is censored, which comes after an event at the same time
  size_t rank = 0;
  double concordant = 0;
  double comparable = 0;
};

// Calls `visit` with each run of samples that end alike.
template <class Iterator, class Visit>
void for_each_tie(Iterator first, const Iterator& last, const Visit& visit) {
  while (first != last) {
    const Iterator end = std::find_if(first, last, [&](const FollowUp& other) { return other.end != first->end; });
    visit(std::ranges::subrange(std::exchange(first, end), end));
  }
}

}  // namespace

Concordance Concordance::of(const Tensor& risks, const Tensor& targets) {
  const auto risk = risks.accessor<double, 2>();
  const auto target = targets.accessor<double, 2>();
  std::vector<double> sorted(risks.size(0));
  for (int64_t i = 0; i < risks.size(0); ++i) sorted[i] = risk[i][0];
  std::ranges::sort(sorted);
  std::vector<FollowUp> samples(sorted.size());
  for (int64_t i = 0; i < risks.size(0); ++i)
    samples[i] = {{target[i][0], target[i][1] == 0},
                  static_cast<size_t>(std::ranges::lower_bound(sorted, risk[i][0]) - sorted.begin())};
  std::ranges::sort(samples, {}, &FollowUp::end);

  Concordance all;
  RiskCounts later(sorted.size());
  for_each_tie(samples.rbegin(), samples.rend(), [&](const auto& tied) {
    for (FollowUp& sample : tied) {
      if (sample.end.second) break;
      all.concordant += sample.concordant = later.lower_than(sample.rank);
      all.comparable += sample.comparable = later.total();
    }
    for (const FollowUp& sample : tied) later.add(sample.rank);
  });
  RiskCounts earlier_events(sorted.size());
  for_each_tie(samples.begin(), samples.end(), [&](const auto& tied) {
    for (const FollowUp& sample : tied) {
      const double c = sample.concordant + earlier_events.total() - earlier_events.lower_than(sample.rank);
      const double m = sample.comparable + earlier_events.total();
      all.products = {all.products[0] + c * c, all.products[1] + c * m, all.products[2] + m * m};
    }
    for (const FollowUp& sample : tied) {
      if (!sample.end.second) earlier_events.add(sample.rank);
    }
  });
  return all;
}

double Concordance::standard_error() const {
  const double index = concordant / comparable;
  return std::sqrt(std::max(products[0] - 2 * index * products[1] + index * index * products[2], 0.0)) / comparable;
}

}  // namespace medley
