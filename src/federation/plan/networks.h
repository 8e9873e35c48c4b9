#pragma once

#include "medley/method.h"

namespace medley {

/// Gives a setup its networks, their pre-trained and frozen weights, and their executors. `agreed`, unless it is empty,
/// replaces the config's networks. Frozen parts may keep features in `memory` bytes. Returns warnings.
Names set_up_networks(Setup& setup, Networks agreed, int64_t memory);

/// "cpu", "torch", or "cpu and torch".
std::string executors_of(const Setup& setup);

}  // namespace medley
