// Keeping rows that resemble each other, such as one patient's or windows that overlap, on one side of a split.
#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"

namespace medley {

/// A corpus's groups as if each were one row, so that any scheme can deal them.
class Groups {
 public:
  explicit Groups(const Corpus& corpus);

  /// A row for each group, with the group's commonest label, and the client and side of its first row. No samples.
  const Corpus& corpus() const { return groups_; }

  /// A split of the groups as one of their rows. With `natural`, a row stays with the client that the files give it.
  Split expanded(const Split& split, bool natural) const;

 private:
  Corpus groups_;
  std::vector<Rows> members_;
  std::vector<int> holders_;  // of each row, if the files name clients
};

/// `rows` in an order in which the earliest of every class come first, and the latest last.
Rows in_time_order(const Dataset& data, Rows rows);

/// Keeps the earliest `kept` of `rows`, class by class, and returns the others.
Rows cut_latest(const Dataset& data, Rows& rows, int64_t kept);

/// Puts each of a client's rows on the side that the data gives it.
void restore_sides(const Dataset& data, Share& share);

/// How many rows that the data gives for validation or testing are trained on.
int64_t held_out_rows_in_training(const Dataset& data, const Split& split);

/// Takes out the training and validation windows that share readings with a test window, and the training windows that
/// do so with a validation window, whoever holds it. Returns how many.
int64_t drop_overlapping(const std::vector<int64_t>& overlaps, Split& split);

/// Makes all rows of one client its test rows, and the test rows of the others their training rows. A group that this
/// client has is trained on nowhere. With −1, the client is at another site.
void leave_out_client(const Dataset& data, int client, Split& split);

}  // namespace medley
