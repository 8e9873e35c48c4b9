#pragma once

#include "privacy/accountant.h"

namespace medley::privacy {

/// An upper bound on ε, for a patient who is added and for one who is removed. Each release's privacy loss is put on a
/// grid by connecting the dots (Doroshenko et al., 2022), and they are composed by FFT (Koskela et al., 2020).
double epsilon_by_loss_distribution(const Releases& releases, double delta);

}  // namespace medley::privacy
