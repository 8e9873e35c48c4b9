#include "data/split/stages.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/split/split.h"

namespace medley {
namespace {

std::vector<size_t> classes_with_rows(const std::vector<Rows>& classes) {
  std::vector<size_t> present;
  for (size_t label = 0; label < classes.size(); ++label) {
    if (!classes[label].empty()) present.push_back(label);
  }
  return present;
}

}  // namespace

Rows long_tail(std::vector<Rows> classes, double imbalance, Stream stream) {
  const std::vector<size_t> present = classes_with_rows(classes);
  Rows kept;
  for (size_t rank = 0; rank < present.size(); ++rank) {
    const double depth = rank == 0 ? 0 : static_cast<double>(rank) / static_cast<double>(present.size() - 1);
    const int64_t count = part_of(std::ssize(classes[present.front()]), std::pow(imbalance, -depth));
    Rows& rows = classes[present[rank]];
    stream.shuffle(rows);
    kept.insert(kept.end(), rows.begin(), rows.begin() + std::min(count, std::ssize(rows)));
  }
  std::ranges::sort(kept);
  return kept;
}

Holders assign_classes(const std::vector<Rows>& classes, size_t tasks, int64_t per_task, Stream stream) {
  Holders holders(classes.size());
  std::vector<size_t> order = classes_with_rows(classes);
  for (size_t task = 0; task < tasks; ++task) {
    stream.shuffle(order);
    std::ranges::stable_sort(order, {}, [&](size_t label) { return holders[label].size(); });
    for (int64_t i = 0; i < std::min(per_task, std::ssize(order)); ++i) holders[order[i]].push_back(task);
  }
  return holders;
}

std::vector<Rows> cut_shards(std::vector<Rows> classes, const Holders& holders, size_t tasks, Stream stream) {
  std::vector<Rows> shards(tasks);
  for (size_t label = 0; label < classes.size(); ++label) {
    std::vector<size_t> takers = holders[label];
    stream.shuffle(takers);
    stream.shuffle(classes[label]);
    for (size_t i = 0; i < classes[label].size() && !takers.empty(); ++i)
      shards[takers[i % takers.size()]].push_back(classes[label][i]);
  }
  for (Rows& rows : shards) std::ranges::sort(rows);
  return shards;
}

void deal_tasks(const Dataset& data, const Rows& train, const std::vector<int>& stage_counts, int64_t per_task,
                Stream stream, Split& split) {
  struct Task {
    size_t client;
    int stage;
  };
  std::vector<Task> tasks;
  for (int stage = 0; stage < std::ranges::max(stage_counts); ++stage) {
    for (size_t client = 0; client < stage_counts.size(); ++client) {
      if (stage < stage_counts[client]) tasks.push_back({client, stage});
    }
  }
  const std::vector<Rows> classes = rows_by_class(data, train);
  const Holders holders = assign_classes(classes, tasks.size(), per_task, stream.fork("classes"));
  const std::vector<Rows> training = cut_shards(classes, holders, tasks.size(), stream.fork("train"));
  const std::vector<Rows> testing =
      cut_shards(rows_by_class(data, split.common_test), holders, tasks.size(), stream.fork("test"));

  split.shares.resize(stage_counts.size());
  split.stages.resize(data.size());
  for (size_t i = 0; i < tasks.size(); ++i) {
    Share& share = split.shares[tasks[i].client];
    std::set<int64_t> taught;
    for (const int64_t row : training[i]) {
      share.train.push_back(row);
      split.stages[row] = tasks[i].stage;
      taught.insert(data.labels[row]);
    }
    for (const int64_t row : testing[i]) {
      if (taught.contains(data.labels[row])) share.test.push_back(row);
      split.stages[row] = tasks[i].stage;
    }
  }
}

void stage_shares(const Dataset& data, const std::vector<int>& stage_counts, int64_t per_task, Stream stream,
                  Split& split) {
  split.stages.resize(data.size());
  for (int64_t client = 0; client < std::ssize(split.shares); ++client) {
    const Share& share = split.shares[client];
    const int64_t stages = stage_counts[client];
    const Stream own = stream.fork(client);
    const std::vector<Rows> classes = rows_by_class(data, share.train);
    const int64_t enough = (std::ssize(classes_with_rows(classes)) + stages - 1) / stages;
    const Holders holders = assign_classes(classes, stages, std::max(per_task, enough), own.fork("classes"));
    // Test rows of a class that the client never trains on stay in its first stage.
    for (const Rows* rows : {&share.train, &share.test}) {
      const std::vector<Rows> shards = cut_shards(rows_by_class(data, *rows), holders, stages, own.fork("rows"));
      for (int64_t stage = 0; stage < stages; ++stage) {
        for (const int64_t row : shards[stage]) split.stages[row] = stage;
      }
    }
  }
}

}  // namespace medley
