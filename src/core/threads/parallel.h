#pragma once

#include <cstddef>
#include <functional>

namespace medley {

/// The number of cores that this process may use, given its affinity mask and its control group's quota.
int available_cores();

/// Runs task(0) … task(count − 1) on up to `workers` threads, starting them in that order. After a task throws no more
/// are started, and the exception is rethrown once the running ones have ended.
void parallel_for(size_t count, int workers, const std::function<void(size_t)>& task);

}  // namespace medley
