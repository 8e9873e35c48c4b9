// The privacy loss of releases with Gaussian noise. Those over all patients compose exactly, into one Gaussian
// mechanism (Balle and Wang, 2018; Dong, Roth and Su, 2019). Those over a Poisson sample go through their privacy loss
// distributions.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

namespace medley::privacy {

/// Sums with Gaussian noise.
struct Release {
  double noise = 0;     ///< Its deviation, as a multiple of the most by which neighbouring data can move the sum.
  double sampling = 1;  ///< The chance of each patient to be in a sum.
  int64_t times = 1;

  auto operator<=>(const Release&) const = default;
};

using Releases = std::vector<Release>;

/// `releases` and one more, which joins an equal one.
Releases with(Releases releases, const Release& more);

/// The least ε of them all at this δ, rounded up.
double epsilon_of(const Releases& releases, double delta);

/// The least noise for `next` with which it and the `others` stay within (ε, δ), rounded up.
double noise_for(Release next, const Releases& others, double epsilon, double delta);

/// The same two for a site's whole uploads, whose noise is a multiple of the clip. Two of them lie up to two clips
/// apart.
double epsilon_of(int64_t releases, double noise, double delta);
double noise_for(int64_t releases, double epsilon, double delta);

}  // namespace medley::privacy
