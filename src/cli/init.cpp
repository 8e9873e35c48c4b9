#include "cli/init.h"

#include <cerrno>
#include <cstdio>

#include "core/config.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "data/catalogue.h"
#include "data/load.h"
#include "data/partition.h"
#include "data/starter.h"
#include "runtime/options.h"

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

// Some leaks show only once the data has been split, as the new config says.
void try_split(Corpus& corpus, const std::string& toml, const Methods& methods) {
  Config config(all_options(methods));
  config.fill(toml, "the new config");
  try {
    partition(corpus, config, config[options::kSeed], config[options::kBatch], corpus.warnings);
  } catch (const InputError& error) {
    corpus.warnings.emplace_back(error.what());
  }
}

}  // namespace

void init(const std::string& data, const std::string& file, const Methods& methods) {
  if (fs::exists(file)) refuse_existing(file);
  if (data.empty()) {
    write_new(file, blank_config());
    fmt::print("Wrote {}. Next: medley data get fashion-mnist && medley run {}\n", printable(file),
               printable(shell_word(file)));
    return;
  }
  const auto [path, name] = locate(data, fs::weakly_canonical(fs::absolute(file)).parent_path());
  Corpus corpus = load_data(path, Reading{.purpose = Purpose::kFirstLook});
  const Starter starter = starter_for(corpus, name);
  try_split(corpus, starter.config, methods);
  write_new(file, starter.config);
  for (const std::string& finding : starter.findings) fmt::print("{}\n", printable(abridged(finding)));
  for (const std::string& warning : corpus.warnings) fmt::print("Warning: {}\n", printable(abridged(warning)));
  fmt::print("\nWrote {0}. Check its guesses, then: medley run {1}\n", printable(file), printable(shell_word(file)));
}

}  // namespace medley::cli
