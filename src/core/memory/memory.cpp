#include "core/memory/memory.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fstream>
#include <string>

#include "core/memory/huge_pages.h"
#include "core/text.h"
#include "core/threads/control_group.h"

namespace medley {

int64_t available_memory() {
  int64_t bytes = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& group : control_groups("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(group / file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int64_t resident_memory() {
  int64_t mapped = 0;
  int64_t resident = 0;
  int64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  return (resident - of_files) * ::sysconf(_SC_PAGESIZE);
}

void release_free_memory() {
  release_spare_pages();
  ::malloc_trim(0);
}

void keep_free_memory() {
  constexpr int kLargestKept = 32 << 20;  // the most that glibc allows
  ::mallopt(M_MMAP_THRESHOLD, kLargestKept);
  ::mallopt(M_TRIM_THRESHOLD, 2 * kLargestKept);
}

std::optional<int64_t> parse_size(std::string_view text) {
  std::string word = lower_case(text);
  std::erase(word, ' ');
  double number = 0;
  const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  const std::string_view unit = rest;
  const size_t power = std::string_view("bkmgt").find(unit.empty() ? ' ' : unit.front());
  if (error != std::errc() || power == std::string_view::npos) return std::nullopt;
  const std::string_view ending = unit.substr(1);
  if (!ending.empty() && (power == 0 || (ending != "b" && ending != "i" && ending != "ib"))) return std::nullopt;
  const double bytes = number * std::pow(ending == "b" ? 1000 : 1024, power);
  if (!(bytes >= 1 && bytes < 0x1p60)) return std::nullopt;  // NOLINT(readability-simplify-boolean-expr): NaN too
  return static_cast<int64_t>(bytes);
}

}  // namespace medley
