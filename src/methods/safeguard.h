#pragma once

#include "methods/internals.h"

namespace medley {

/// `method`, or if the config asks for train.safeguard, a method around it in which each client also trains a model
/// alone, and keeps whichever predictor is best on its validation data.
Method safeguarded(Method method, const Config& config);

}  // namespace medley
