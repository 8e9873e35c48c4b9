#include <cerrno>
#include <cstdio>

#include "api/call.h"
#include "core/files.h"
#include "core/text.h"
#include "data/dictionary/dictionary.h"
#include "data/download/catalogue.h"
#include "data/download/download.h"
#include "data/first_config.h"
#include "data/reading_options.h"
#include "data/sources/load.h"
#include "data/split/partition.h"
#include "federation/plan/options.h"
#include "medley/config.h"
#include "medley/errors.h"
#include "medley/tools.h"

namespace medley {
namespace {

[[noreturn]] void refuse_existing(const std::string& file) {
  throw InputError("{} exists, and is left as it is. Name another file with --out", file);
}

void write_new(const std::string& file, const std::string& text) {
  FILE* stream = std::fopen(file.c_str(), "wxe");
  if (stream == nullptr && errno == EEXIST) refuse_existing(file);
  if (stream == nullptr) throw InputError("cannot write {}: {}", file, std::generic_category().message(errno));
  const bool written = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
  if (std::fclose(stream) == 0 && written) return;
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

// Beside the config, under a name that is free or has this very text.
fs::path place_for_dictionary(const fs::path& config, const std::string& text) {
  for (int number = 1;; ++number) {
    fs::path file = config.parent_path() / fmt::format("{}.dictionary{}.toml", config.stem().string(),
                                                       number == 1 ? "" : fmt::format("-{}", number));
    if (!fs::exists(file) || (fs::is_regular_file(file) && hash_file(file) == Hasher().add(text).finish())) return file;
  }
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

void init(const InitRequest& request, const fs::path& config, std::FILE* out, const RunOptions& options) {
  const ApiCall call(options);
  const std::string file = config;
  if (fs::exists(file)) refuse_existing(file);
  const std::string& data = request.data;
  Config given(all_options(call.methods()));
  for (const std::string& setting : request.settings) given.assign(setting);
  if (data.empty() && !request.settings.empty()) throw InputError("those flags describe data, so name it with --from");
  if (data.empty()) {
    write_new(file, blank_config());
    fmt::print(out, "Wrote {}. Next: medley data get fashion-mnist && medley run {}\n", printable(file),
               printable(shell_word(file)));
    return;
  }
  const auto [path, name] = locate(data, fs::weakly_canonical(fs::absolute(file)).parent_path());
  Reading reading = Reading::from(given);
  reading.purpose = Purpose::kFirstLook;
  reading.drafts_dictionary = !given.given(medley::options::kDictionary);
  reading.task_is_open =
      !given.given(medley::options::kTask) && reading.classifies() && !given.given(medley::options::kPositive);
  Corpus corpus = load_data(path, reading);
  const std::string drafted = corpus.preparation->drafted ? corpus.preparation->drafted->text() : "";
  const fs::path dictionary = drafted.empty() ? fs::path() : place_for_dictionary(config, drafted);
  const FirstConfig first = first_config_for(corpus, name, dictionary.filename(), given);
  try_split(corpus, first.config, call.methods());
  write_new(file, first.config);
  if (!drafted.empty() && !fs::exists(dictionary)) write_new(dictionary, drafted);
  for (const std::string& finding : first.findings) fmt::print(out, "{}\n", printable(abridged(finding)));
  for (const std::string& warning : corpus.warnings) fmt::print(out, "Warning: {}\n", printable(abridged(warning)));
  fmt::print(out, "\nWrote {}{}. Check the guesses, then: medley run {}\n", printable(file),
             drafted.empty() ? "" : " and " + printable(dictionary.string()), printable(shell_word(file)));
}

Names known_data_sets() { return known_data_names(); }

fs::path get_data(const std::string& name, const std::string& mirror, const RunOptions& options) {
  ApiCall call(options);
  const KnownData* known = find_known_data(name);
  if (known == nullptr) throw InputError("there is no data set \"{}\"; {}", name, suggest(name, known_data_names()));
  // Packagers compress the files anew, so a copy is judged by reading it and not by the published checksums.
  const auto announced = [&](const fs::path& folder, const char* how) {
    call.observer().note(fmt::format("{0} {1}: {2} samples. Use it with data.path = \"{0}\"", known->name, how,
                                     with_commas(load_data(folder).data->size())));
    return folder;
  };
  if (const std::optional<fs::path> installed = find_installed(*known)) {
    try {
      return announced(*installed, "is already installed");
    } catch (const InputError& error) {
      call.observer().warning(fmt::format("{}; downloading a new copy", error.what()));
    }
  }
  KnownData source = *known;
  if (!mirror.empty()) source.mirrors = {mirror};
  const fs::path folder = data_home() / known->name;
  download(source, folder, std::bind_front(&Observer::downloaded, &call.observer()));
  return announced(folder, "was downloaded");
}

}  // namespace medley
