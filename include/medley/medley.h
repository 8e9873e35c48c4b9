// medley's one public header. A program that adds methods to the command line includes this and nothing else; what it
// may rely on is listed in docs/adding-a-method.md.
#pragma once

#include <vector>

#include "methods/method.h"
#include "train/prototypes.h"

namespace medley {

/// The whole `medley` command, with `extra_methods` beside the built-in ones. Returns the exit status: 0 done, 1 the
/// run failed, 2 bad usage, config or input, 130 interrupted.
int main(int argc, char** argv, const std::vector<Method>& extra_methods = {});

}  // namespace medley
