#include "core/threads/run_context.h"

#include <utility>

#include "medley/errors.h"

namespace medley {
namespace {

thread_local RunContext* current_run = nullptr;

}  // namespace

RunContext& this_run() {
  if (current_run != nullptr) return *current_run;
  thread_local RunContext own;
  return own;
}

RunScope::RunScope(RunContext& run) : outer_(std::exchange(current_run, &run)) {}

RunScope::~RunScope() { current_run = outer_; }

bool stop_requested() {
  const std::atomic<bool>* cancel = this_run().cancel;
  return cancel != nullptr && cancel->load(std::memory_order_relaxed);
}

void check_stop() {
  if (stop_requested()) throw Interrupted();
}

}  // namespace medley
