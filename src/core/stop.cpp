#include "core/stop.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "core/error.h"

namespace medley {
namespace {

std::atomic<bool> requested{false};

extern "C" void on_signal(int /*signal*/) {
  if (requested.exchange(true)) _exit(130);
}

}  // namespace

void stop_on_signals() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  // A file size limit should fail the write, as a full disk does, instead of killing us.
  std::signal(SIGXFSZ, SIG_IGN);
}

bool stop_requested() { return requested.load(std::memory_order_relaxed); }

void check_stop() {
  if (stop_requested()) throw Interrupted();
}

}  // namespace medley
