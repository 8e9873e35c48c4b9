#include "data/split/holdout.h"

#include <map>
#include <set>

namespace medley {
namespace {

int64_t commonest_label(const Dataset& data, const Rows& rows) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t row : rows) ++counts[data.labels[row]];
  return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
}

}  // namespace

Groups::Groups(const Corpus& corpus)
    : members_(std::ranges::max(corpus.data->groups) + 1), holders_(corpus.data->groups.size()) {
  const Dataset& data = *corpus.data;
  for (int64_t row = 0; row < data.size(); ++row) members_[corpus.data->groups[row]].push_back(row);
  std::ranges::sort(members_);
  Dataset labels{.classes = data.classes};
  std::vector<int64_t> group_begun_by(data.size(), -1);
  for (const Rows& rows : members_) {
    group_begun_by[rows.front()] = labels.size();
    labels.labels.push_back(commonest_label(data, rows));
    const Side side = data.official_side(rows.front());
    labels.official_test += side == Side::kTest ? 1 : 0;
    labels.official_validation += side == Side::kValidation ? 1 : 0;
  }
  groups_.data = std::make_shared<Dataset>(std::move(labels));
  groups_.uncut = corpus.uncut;
  groups_.shares.resize(corpus.shares.size());
  for (int client = 0; client < std::ssize(corpus.shares); ++client) {
    for (const auto part : {&Share::train, &Share::validation, &Share::test}) {
      for (const int64_t row : corpus.shares[client].*part) {
        holders_[row] = client;
        if (group_begun_by[row] >= 0) (groups_.shares[client].*part).push_back(group_begun_by[row]);
      }
    }
  }
}

Split Groups::expanded(const Split& split, bool natural) const {
  Split rows{.shares = std::vector<Share>(split.shares.size())};
  for (int client = 0; client < std::ssize(split.shares); ++client) {
    for (const auto part : {&Share::train, &Share::validation, &Share::test}) {
      for (const int64_t group : split.shares[client].*part) {
        for (const int64_t row : members_[group]) (rows.shares[natural ? holders_[row] : client].*part).push_back(row);
      }
    }
  }
  for (const auto set : {&Split::common_test, &Split::common_validation}) {
    for (const int64_t group : split.*set) std::ranges::copy(members_[group], std::back_inserter(rows.*set));
    std::ranges::sort(rows.*set);
  }
  if (!split.stages.empty()) rows.stages.resize(holders_.size());
  for (size_t group = 0; group < split.stages.size(); ++group) {
    for (const int64_t row : members_[group]) rows.stages[row] = split.stages[group];
  }
  return rows;
}

Rows in_time_order(const Dataset& data, Rows rows) {
  std::ranges::sort(rows);
  std::vector<double> totals(data.classes);
  std::vector<double> seen(data.classes);
  for (const int64_t row : rows) ++totals[data.labels[row]];
  std::vector<std::pair<double, int64_t>> order;
  order.reserve(rows.size());
  for (const int64_t row : rows) order.emplace_back((seen[data.labels[row]]++ + 0.5) / totals[data.labels[row]], row);
  std::ranges::sort(order);
  std::ranges::transform(order, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

Rows cut_latest(const Dataset& data, Rows& rows, int64_t kept) {
  rows = in_time_order(data, std::move(rows));
  Rows latest(rows.begin() + kept, rows.end());
  rows.resize(kept);
  return latest;
}

void restore_sides(const Dataset& data, Share& share) {
  Share sorted;
  for (const Rows* rows : {&share.train, &share.validation, &share.test}) {
    for (const int64_t row : *rows) sorted.on(data.official_side(row)).push_back(row);
  }
  share = std::move(sorted);
}

void leave_out_client(const Dataset& data, int client, Split& split) {
  std::set<int64_t> groups;
  if (client >= 0) {
    Share& share = split.shares[client];
    for (Rows* rows : {&share.train, &share.validation})
      std::ranges::copy(std::exchange(*rows, {}), std::back_inserter(share.test));
    std::ranges::sort(share.test);
    for (const int64_t row : data.groups.empty() ? Rows() : share.test) groups.insert(data.groups[row]);
  }
  for (Share& share : split.shares) {
    if (&share - split.shares.data() == client) continue;
    std::ranges::copy(std::exchange(share.test, {}), std::back_inserter(share.train));
    for (Rows* rows : {&share.train, &share.validation})
      std::erase_if(*rows, [&](int64_t row) { return !groups.empty() && groups.contains(data.groups[row]); });
  }
}

int64_t held_out_rows_in_training(const Dataset& data, const Split& split) {
  int64_t count = 0;
  for (const Share& share : split.shares)
    count += std::ranges::count_if(share.train, [&](int64_t row) { return data.official_side(row) != Side::kTrain; });
  return count;
}

int64_t drop_overlapping(const std::vector<int64_t>& overlaps, Split& split) {
  enum Rank : uint8_t { kTraining, kValidation, kTest };
  std::vector<Rank> ranks(overlaps.size(), kTraining);
  const auto mark = [&](const Rows& rows, Rank rank) {
    for (const int64_t row : rows) ranks[row] = rank;
  };
  mark(split.common_validation, kValidation);
  mark(split.common_test, kTest);
  for (const Share& share : split.shares) {
    mark(share.validation, kValidation);
    mark(share.test, kTest);
  }
  std::vector<bool> leaks(overlaps.size());
  for (int64_t row = 0; row < std::ssize(overlaps); ++row) {
    for (int64_t earlier = row - overlaps[row]; earlier < row; ++earlier) {
      if (ranks[earlier] != ranks[row]) leaks[ranks[earlier] < ranks[row] ? earlier : row] = true;
    }
  }
  const auto drop = [&](Rows& rows) { return std::erase_if(rows, [&](int64_t row) { return leaks[row]; }); };
  size_t dropped = drop(split.common_validation);
  for (Share& share : split.shares) dropped += drop(share.train) + drop(share.validation);
  return static_cast<int64_t>(dropped);
}

}  // namespace medley
