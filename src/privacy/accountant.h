// The exact privacy loss of repeated Gaussian releases (Balle and Wang, 2018; Dong, Roth and Su, 2019). Two uploads of
// length at most C differ by at most 2C, so k releases with noise of deviation z·C are together one Gaussian mechanism
// whose outputs lie μ = 2√k / z deviations apart.
#pragma once

#include <cstdint>

namespace medley::privacy {

/// The least ε at this δ, rounded up.
double epsilon_of(int64_t releases, double noise, double delta);

/// The least noise with which so many releases stay within (ε, δ), rounded up.
double noise_for(int64_t releases, double epsilon, double delta);

}  // namespace medley::privacy
