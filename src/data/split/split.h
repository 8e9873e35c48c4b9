#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"
#include "medley/random.h"

namespace medley {

/// The rows of each client, before training and test are told apart.
using Deal = std::vector<Rows>;

/// `rows` sorted into their classes.
std::vector<Rows> rows_by_class(const Dataset& data, const Rows& rows);

/// Shuffled rows in equal parts.
Deal deal_iid(Rows rows, int64_t clients, Stream stream);

/// HtFLlib's "practical" split: each class is shared out by a Dirichlet draw among the clients that are not yet full.
/// Every client gets at least `least` rows, for which there must be enough. If a few redraws do not achieve that, the
/// last is repaired by moving rows from the largest clients.
Deal deal_dirichlet(std::vector<Rows> classes, int64_t clients, double alpha, int64_t least, Stream stream);

struct Pathological {
  int64_t classes_per_client;
  bool balanced;
  int64_t least;  ///< The minimum share of the Dirichlet split; least / classes is the smallest slice here.
};

/// HtFLlib's "pathological" split: each class in turn goes to the first clients that still lack classes. When the
/// clients fill up early, the last classes go to nobody.
Deal deal_pathological(const std::vector<Rows>& classes, int64_t clients, const Pathological& rule, Stream stream);

/// Shuffles a client's rows and keeps ⌊(1 − test_fraction)·n⌋ for training.
Share cut_test(Rows rows, double test_fraction, Stream stream);

/// Moves ⌊fraction·n⌋ random training rows to validation. The test rows, and the order of the others, do not change.
void cut_validation(Share& share, double fraction, Stream stream);

}  // namespace medley
