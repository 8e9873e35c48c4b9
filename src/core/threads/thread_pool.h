// Lets the cores that have no client of their own help those that are still at work.
#pragma once

#include <cstdint>
#include <functional>

#include "core/threads/run_context.h"

namespace medley {

/// Sets how many cores this run may keep busy. At first it is one. Nobody may be at work for the run meanwhile.
void set_pool_size(int cores);

/// While this exists, one of those cores is taken by the thread that made it.
class AtWork {
 public:
  AtWork();
  AtWork(const AtWork&) = delete;
  AtWork& operator=(const AtWork&) = delete;
  ~AtWork();

 private:
  ThreadPool* pool_;
};

/// Runs task(0) … task(count − 1) on this thread and on whichever cores are idle. Who runs what differs from time to
/// time, so the result must not depend on it. A task may share out work in turn. If one throws, others may be skipped.
void share_tasks(int64_t count, const std::function<void(int64_t)>& task);

/// The same, with no allocation.
template <class Task>
void share_out(int64_t count, const Task& task) {
  share_tasks(count, std::cref(task));
}

}  // namespace medley
