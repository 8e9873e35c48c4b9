// Commons for regression, multi-label and survival data: the pooled ridge, logistic or Cox fit on the fixed features.
#pragma once

#include "methods/commons/problem.h"

namespace medley::commons {

void resolve_regression(Config& config);
Protocol regression_protocol(const Setup& setup);
std::unique_ptr<Server> make_regression_server(const Setup& setup);
std::unique_ptr<Client> make_regression_site(const Setup& setup);

}  // namespace medley::commons
