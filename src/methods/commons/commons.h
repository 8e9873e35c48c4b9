// Commons: the model that pooled data would give, from sums alone. docs/commons.md describes it.
//
//   feature_maps              the fixed features, with image_features and backbones
//   discriminant, logistic    the sums, and the models that they give
//   learner                   the order in which those are asked for
//   server, site              the two halves; local_head and mixture are the site's own part
//   regression/               all of that for the tasks beside classification; inference serves both
//   noisy/                    the pooled model when ε protects each patient
#pragma once

#include "methods/commons/problem.h"

namespace medley::commons {

/// Each site that is present says which stage it is in, by its own entry of "stages".
inline constexpr const char* kAttend = "attend";
/// Sites with new rows send their sums, and the same "stages".
inline constexpr const char* kSums = "sums";
/// Sites train what is their own, and score the mixtures.
inline constexpr const char* kTrain = "train";

inline constexpr const char* kPersonal = "personal";
inline constexpr const char* kCommon = "common";
inline constexpr const char* kCommonPrior = "common_prior";
inline constexpr const char* kBalanced = "common_balanced";
inline constexpr const char* kOwnNetworkName = "own";

/// A number that tells feature maps apart, and that is the same on any machine but for rounding.
double checksum_of(const FeatureMap& map);
/// Throws InputError unless a site's checksum is the server's.
void require_same_map(double own, double servers);

std::unique_ptr<Server> make_server(const Setup& setup);
std::unique_ptr<Client> make_site(const Setup& setup);

}  // namespace medley::commons
