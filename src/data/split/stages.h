// The spatio-temporal scenario of STHFL: classes with a long tail, met by each client as a sequence of tasks.
#pragma once

#include <vector>

#include "data/dataset.h"
#include "medley/random.h"

namespace medley {

/// Thins the classes that have rows, in order, to ⌊first class's size · imbalance^(−k / (K − 1))⌋ random rows each, or
/// to all that they have. Returns what is left, in order.
Rows long_tail(std::vector<Rows> classes, double imbalance, Stream stream);

/// For each class, the tasks that hold it, in order.
using Holders = std::vector<std::vector<size_t>>;

/// Gives each of `tasks` tasks in turn the `per_task` classes that are least used so far, among those with rows. Ties
/// are broken at random.
Holders assign_classes(const std::vector<Rows>& classes, size_t tasks, int64_t per_task, Stream stream);

/// The rows of each task: every class is shuffled and cut into near-equal shards for its holders. A class with fewer
/// rows than holders leaves random ones without.
std::vector<Rows> cut_shards(std::vector<Rows> classes, const Holders& holders, size_t tasks, Stream stream);

/// Deals `train` to one task for each stage of each client, and the common test set by the same assignment. A task is
/// not tested on a class of which it got no training rows.
void deal_tasks(const Dataset& data, const Rows& train, const std::vector<int>& stage_counts, int64_t per_task,
                Stream stream, Split& split);

/// Parts the rows that each client already holds into stages. A stage gets more than `per_task` classes only if some
/// would otherwise be left over.
void stage_shares(const Dataset& data, const std::vector<int>& stage_counts, int64_t per_task, Stream stream,
                  Split& split);

}  // namespace medley
