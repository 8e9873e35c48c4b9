// Step 5 of Commons: how far a site leans on the pooled head, on its local head and on its own network. Each one's
// evidence is its scores less the site's prior. A mixture adds them up in some shares, and puts the prior back.
#pragma once

#include "model/tensor.h"

namespace medley::commons {

/// The order of the evidence and of the shares.
enum Source : uint8_t { kPooledHead, kLocalHead, kOwnNetwork };

/// float32 [mixtures, 3]: the shares that are tried.
Tensor mixtures();

/// What a site tells the others: how much more than its best each mixture loses on its validation rows. It is capped
/// for each row, so that a site with wrong labels cannot outweigh the rest.
Tensor regrets_of(const Tensor& losses, int64_t rows);

/// The shares for a site that has only its local head and its network: their mean, given its validation losses.
Tensor shares_alone(const Tensor& losses, bool with_network);

/// The same with the pooled head. A site is taken to be like the federation, whose summed regrets are given, until its
/// own losses say otherwise.
Tensor shares_in_federation(const Tensor& losses, const Tensor& regrets, bool with_network);

}  // namespace medley::commons
