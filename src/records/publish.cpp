#include "records/publish.h"

#include <fmt/format.h>

#include <random>

namespace medley::report {

void publish(const fs::path& path, std::string_view contents) {
  // A process id would not do: the writers may be on different hosts.
  const fs::path partial = partial_name(fmt::format("{}.{:08x}", path.string(), std::random_device()()));
  try {
    OutputFile(partial, OutputFile::Mode::kReplace).write(contents);
    fs::rename(partial, path);
  } catch (const std::exception&) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw;
  }
}

}  // namespace medley::report
