// Commons when ε protects each patient: one linear model for all sites, by gradient descent on sums with noise. No step
// uses anything that a site has worked out from its own rows. docs/privacy.md describes it.
#pragma once

#include "methods/commons/noisy/bounded_sums.h"

namespace medley::commons {

/// What sites are sent to train and to predict with: the "head" for plain features, the noisy "counts" of the classes,
/// and the gradient "steps" so far.
Schema noisy_model_schema(const Setup& setup);

std::unique_ptr<Server> make_noisy_server(const Setup& setup);
/// `own` is a site without noise, which makes its personal predictor of the common one and sends nothing.
std::unique_ptr<Client> make_noisy_site(const Setup& setup, std::unique_ptr<Client> own);

}  // namespace medley::commons
