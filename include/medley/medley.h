// All of medley's public interface. docs/library.md is a tour of it, and says what stays stable.
#pragma once

#include "medley/method.h"
#include "medley/run.h"
#include "medley/sites.h"
#include "medley/text.h"
#include "medley/tools.h"

namespace medley {

/// The whole `medley` command, with `extra_methods` beside the built-in ones. It takes over SIGINT and SIGTERM. Returns
/// the exit status: 0 done, 1 the run failed, 2 bad usage, config or input, 130 interrupted.
int main(int argc, char** argv, const std::vector<Method>& extra_methods = {});

}  // namespace medley
