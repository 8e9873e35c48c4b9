#include "data/split/split.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

namespace medley {
namespace {

constexpr int kMaxDraws = 20;

int64_t total_size(const std::vector<Rows>& lists) {
  return std::transform_reduce(lists.begin(), lists.end(), int64_t{0}, std::plus{}, std::ranges::ssize);
}

Deal draw_dirichlet(std::vector<Rows>& classes, int64_t clients, double alpha, Stream& stream) {
  const int64_t total = total_size(classes);
  Deal deal(clients);
  for (Rows& rows : classes) {
    if (rows.empty()) continue;
    stream.shuffle(rows);
    // Drawing over the open clients alone is the same as zeroing the full ones and renormalising, and never gives 0/0.
    std::vector<Rows*> open;
    for (Rows& held : deal) {
      if (std::ssize(held) * clients < total) open.push_back(&held);
    }
    const std::vector<double> shares = stream.dirichlet(alpha, open.size());
    double cumulative = 0;
    int64_t begin = 0;
    for (size_t k = 0; k < open.size(); ++k) {
      cumulative += shares[k];
      const int64_t end = k + 1 == open.size() ? std::ssize(rows) : part_of(std::ssize(rows), cumulative);
      open[k]->insert(open[k]->end(), rows.begin() + begin, rows.begin() + end);
      begin = end;
    }
  }
  return deal;
}

// Rows move in runs from the end of a donor's list, which is in class order, so a short client stays skewed.
void repair(Deal& deal, int64_t least) {
  std::priority_queue<std::pair<int64_t, size_t>> largest;
  for (size_t k = 0; k < deal.size(); ++k) largest.emplace(std::ssize(deal[k]), k);
  for (Rows& held : deal) {
    while (std::ssize(held) < least) {
      const size_t k = largest.top().second;
      largest.pop();
      Rows& donor = deal[k];
      const int64_t moved = std::min(least - std::ssize(held), std::ssize(donor) - least);
      held.insert(held.end(), donor.end() - moved, donor.end());
      donor.resize(donor.size() - moved);
      largest.emplace(std::ssize(donor), k);
    }
  }
}

}  // namespace

std::vector<Rows> rows_by_class(const Dataset& data, const Rows& rows) {
  std::vector<Rows> classes(data.classes);
  for (const int64_t row : rows) classes[data.labels[row]].push_back(row);
  return classes;
}

Deal deal_iid(Rows rows, int64_t clients, Stream stream) {
  stream.shuffle(rows);
  Deal deal(clients);
  for (size_t i = 0; i < rows.size(); ++i) deal[i % clients].push_back(rows[i]);
  return deal;
}

Deal deal_dirichlet(std::vector<Rows> classes, int64_t clients, double alpha, int64_t least, Stream stream) {
  Deal deal;
  for (int draw = 0; draw < kMaxDraws; ++draw) {
    deal = draw_dirichlet(classes, clients, alpha, stream);
    if (std::ranges::all_of(deal, [&](const Rows& held) { return std::ssize(held) >= least; })) return deal;
  }
  repair(deal, least);
  return deal;
}

Deal deal_pathological(const std::vector<Rows>& classes, int64_t clients, const Pathological& rule, Stream stream) {
  const int64_t class_count = std::ssize(classes);
  const int64_t per_class = (clients * rule.classes_per_client + class_count - 1) / class_count;
  Deal deal(clients);
  std::vector<int64_t> classes_held(clients);
  for (const Rows& rows : classes) {
    std::vector<int64_t> takers;
    for (int64_t k = 0; k < clients && std::ssize(takers) < per_class; ++k) {
      if (classes_held[k] < rule.classes_per_client) takers.push_back(k);
    }
    if (takers.empty() || rows.empty()) continue;
    const int64_t even = std::ssize(rows) / std::ssize(takers);
    const int64_t smallest = std::max({even / 10, rule.least / class_count, int64_t{1}});
    auto next = rows.begin();
    for (const int64_t k : takers) {
      int64_t count = rule.balanced || smallest >= even ? even : smallest + stream.below(even - smallest);
      if (k == takers.back()) count = rows.end() - next;
      deal[k].insert(deal[k].end(), next, next + count);
      next += count;
      ++classes_held[k];
    }
  }
  return deal;
}

Share cut_test(Rows rows, double test_fraction, Stream stream) {
  stream.shuffle(rows);
  const auto cut = rows.begin() + part_of(std::ssize(rows), 1 - test_fraction);
  return {.train = {rows.begin(), cut}, .test = {cut, rows.end()}};
}

void cut_validation(Share& share, double fraction, Stream stream) {
  const int64_t count = part_of(std::ssize(share.train), fraction);
  const std::vector<int64_t> rank = stream.permutation(std::ssize(share.train));
  Rows kept;
  for (size_t i = 0; i < rank.size(); ++i) (rank[i] < count ? share.validation : kept).push_back(share.train[i]);
  share.train = std::move(kept);
}

}  // namespace medley
