#include "core/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

namespace medley {
namespace {

// The tightest CPU quota, in cores, among this process's control group and those above it.
double core_quota() {
  const std::filesystem::path root = "/sys/fs/cgroup";
  double cores = std::numeric_limits<double>::infinity();
  double quota = 0;
  double period = 0;
  if (std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota && quota > 0 &&
      std::ifstream(root / "cpu/cpu.cfs_period_us") >> period) {
    cores = quota / period;  // version 1
  }
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      if (std::ifstream(root / group / "cpu.max") >> quota >> period) cores = std::min(cores, quota / period);
      if (!group.has_relative_path()) break;
    }
  }
  return cores;
}

}  // namespace

int available_cores() {
  cpu_set_t mask;
  const double cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                           ? CPU_COUNT(&mask)
                           : static_cast<int>(std::thread::hardware_concurrency());
  return std::max(1, static_cast<int>(std::ceil(std::min(cores, core_quota()))));
}

void parallel_for(size_t count, int workers, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto work = [&] {
    for (size_t index = next++; index < count && !failed; index = next++) {
      try {
        task(index);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (size_t i = 1; i < std::min(count, static_cast<size_t>(workers)); ++i) helpers.emplace_back(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace medley
