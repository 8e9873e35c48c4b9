#include "cli/init.h"

#include <cerrno>
#include <cstdio>

#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/catalogue.h"
#include "data/load.h"
#include "data/starter.h"

namespace medley::cli {
namespace {

[[noreturn]] void refuse_existing(const std::string& file) {
  throw InputError("{} exists, and is left as it is. Name another file with --out", file);
}

void write_new(const std::string& file, const std::string& text) {
  FILE* out = std::fopen(file.c_str(), "wxe");
  if (out == nullptr && errno == EEXIST) refuse_existing(file);
  if (out == nullptr) throw InputError("cannot write {}: {}", file, std::generic_category().message(errno));
  const bool written = std::fwrite(text.data(), 1, text.size(), out) == text.size();
  if (std::fclose(out) == 0 && written) return;
  const std::string reason = std::generic_category().message(errno);
  fs::remove(file);
  throw RunError("cannot write {}: {}", file, reason);
}

// Where the data is, and what a config in `folder` calls it.
std::pair<fs::path, std::string> locate(const std::string& data, const fs::path& folder) {
  const KnownData* known = fs::exists(data) ? nullptr : find_known_data(data);
  if (known == nullptr)
    return {data, fs::path(data).is_absolute()
                      ? data
                      : fs::absolute(data).lexically_normal().lexically_proximate(folder).string()};
  const std::optional<fs::path> installed = find_installed(*known);
  if (!installed) throw InputError("{0} is not installed; run `medley data get {0}`", known->name);
  return {*installed, known->name};
}

}  // namespace

void init(const std::string& data, const std::string& file) {
  if (fs::exists(file)) refuse_existing(file);
  if (data.empty()) {
    write_new(file, blank_config());
    fmt::print("Wrote {}. Next: medley data get fashion-mnist && medley run {}\n", printable(file),
               printable(shell_word(file)));
    return;
  }
  const auto [path, name] = locate(data, fs::weakly_canonical(fs::absolute(file)).parent_path());
  const Starter starter = starter_for(load_data(path, Reading{.purpose = Purpose::kFirstLook}), name);
  write_new(file, starter.config);
  for (const std::string& finding : starter.findings) fmt::print("{}\n", printable(finding));
  fmt::print("\nWrote {0}. Check its guesses, then: medley run {1}\n", printable(file), printable(shell_word(file)));
}

}  // namespace medley::cli
