// FedRE sends Σ w·prototype together with the weights w, and draws them anew in each round. So several rounds are a
// system of linear equations for the prototypes, blurred only by their drift as the client trains on.
#pragma once

#include <array>

#include "audit/audited_client.h"

namespace medley::audit {

inline constexpr std::array kRoundsSolved{1, 2, 5, 10, 20};

/// The least-squares prototypes [classes, features] for uploads [rounds, features] and their weights [rounds, classes].
Tensor solve_prototypes(const Tensor& uploads, const Tensor& weights);

/// Trains a copy of the subject on, and solves its latest uploads. For each of kRoundsSolved: the mean cosine between a
/// solved prototype and the true one, both taken from the mean of the true ones. Empty for a client with one class.
std::vector<double> disentangle(const Setup& setup, const AuditedClient& subject);

}  // namespace medley::audit
