// DP-SGD (Abadi et al., 2016): each step is on a Poisson sample of patients, whose gradients are clipped one by one.
#pragma once

#include "data/privacy_unit.h"
#include "medley/training.h"
#include "privacy/accountant.h"
#include "privacy/entropy.h"

namespace medley::privacy {

/// The positions of the rows of a sample that each patient is in with this chance, in order.
std::vector<int64_t> poisson_sample(const Patients& patients, double chance, Entropy& entropy);

/// Takes the `steps`, which must have been paid for. `patients` is about how many there are, and only scales a step.
void train_with_noise(const Model& model, const View& data, const TrainSettings& settings, const Config& config,
                      const Release& steps, double patients, Entropy& entropy);

}  // namespace medley::privacy
