#include "runtime/run_folder.h"

#include <fmt/chrono.h>

#include <chrono>
#include <ranges>

#include "core/safetensors.h"
#include "core/text.h"
#include "data/options.h"
#include "data/partition.h"
#include "data/source.h"
#include "image/sheet.h"
#include "runtime/options.h"
#include "runtime/version.h"

namespace medley {
namespace {

constexpr int kFormat = 1;
constexpr const char* kLock = ".lock";
constexpr const char* kConfig = "config.toml";
constexpr const char* kOrigin = "run.json";
constexpr const char* kSplit = "split.safetensors";
constexpr int64_t kMaxFileBytes = int64_t{8} << 30U;

// The samples as they were decoded, so that moving or unpacking the files does not count as a change.
std::string fingerprint(const std::shared_ptr<const Dataset>& data) {
  if (!data) return "";
  return Hasher()
      .add(data->samples.describe())
      .add(data->samples.bytes())
      .add(std::as_bytes(std::span(data->labels)))
      .finish();
}

Names generator_files(const Experiment& experiment) {
  return experiment.setup.generator ? experiment.setup.generator->files : Names();
}

Names generator_hashes(const Experiment& experiment) {
  Names hashes = generator_files(experiment);
  for (std::string& file : hashes) file = hash_file(file);
  return hashes;
}

// A start that was killed leaves the lock and some of these, but no config.toml, which is written last.
bool is_left_by_failed_start(const fs::path& entry) {
  const fs::path name = entry.extension() == kPartialSuffix ? entry.stem() : entry.filename();
  return fs::exists(entry.parent_path() / kLock) &&
         (name == kLock || name == kOrigin || name == kSplit || entry.filename() == partial_name(kConfig));
}

bool may_change_on_resume(const std::string& key) {
  return key == options::kRounds.key || key == options::kDataPath.key || key == options::kPublicPath.key ||
         key == options::kCheckpointSeconds.key || key.starts_with("evaluate.") || key.ends_with(".generator");
}

}  // namespace

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  try {
    lock_ = std::make_unique<OutputFile>(path_ / kLock, OutputFile::Mode::kAppend);
  } catch (const RunError& error) {
    throw InputError("{}", error.what());
  }
  if (!lock_->try_lock()) throw InputError("{} is in use by another medley process", path_.string());
}

bool RunFolder::holds_run(const fs::path& path) { return fs::exists(path / kConfig) && fs::exists(path / kOrigin); }

void RunFolder::require_free(const fs::path& path) {
  if (!fs::exists(path)) return;
  if (holds_run(path)) {
    throw InputError("{} already holds a run. Choose another --out, or continue it with: medley resume {}",
                     path.string(), shell_word(path.string()));
  }
  if (!fs::is_directory(path) || !std::ranges::all_of(fs::directory_iterator(path), is_left_by_failed_start)) {
    throw InputError("{} exists and is not an empty folder. Choose another --out", path.string());
  }
}

RunFolder RunFolder::create(const fs::path& path, const Experiment& experiment,
                            const std::function<void(const RunFolder&)>& inherit) {
  require_free(path);
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("cannot create {}: {}", path.string(), error.message());
  RunFolder folder(path);
  require_free(path);  // Another process may have come and gone before we had the lock.

  Json inputs = Json::array();
  for (const Names& files : {experiment.corpus.files, generator_files(experiment)}) {
    for (const std::string& file : files) inputs.push_back({{"path", file}, {"sha256", hash_file(file)}});
  }
  const std::string split = Safetensors({.arrays = split_to_arrays(experiment.split)}).joined();
  write_atomically(path / kSplit, split);
  write_atomically(path / kOrigin, json_text({{"format", kFormat},
                                              {"medley", version()},
                                              {"inputs", inputs},
                                              {"sample_shape", experiment.corpus.data->sample_shape()},
                                              {"classes", experiment.setup.classes},
                                              {"earlier_rounds", experiment.schedule.past().rounds},
                                              {"earlier_stages", experiment.schedule.past().stages},
                                              {"data_sha256", fingerprint(experiment.corpus.data)},
                                              {"public_sha256", fingerprint(experiment.corpus.public_data)},
                                              {"generator_sha256", generator_hashes(experiment)},
                                              {"split_sha256", Hasher().add(split).finish()},
                                              {"config", resolved_toml(experiment.config())}},
                                             1));
  if (inherit) inherit(folder);
  folder.write_config(experiment.config());
  sync_to_disk(fs::canonical(path).parent_path());
  return folder;
}

RunFolder RunFolder::open(const fs::path& path) {
  if (!holds_run(path)) {
    throw InputError("{} holds no run: it has no {}. Start one with `medley run`", path.string(),
                     fs::exists(path / kConfig) ? kOrigin : kConfig);
  }
  return RunFolder(path);
}

RunFolder::Origin RunFolder::origin(const Methods& methods) const {
  Origin origin{.config = Config(all_options(methods))};
  Config original = origin.config;
  read_versioned(path_ / kOrigin, kFormat, [&](const Json& json) {
    json.at("sample_shape").get_to(origin.input);
    origin.classes = json.at("classes");
    origin.past = {.rounds = json.at("earlier_rounds"), .stages = json.at("earlier_stages")};
    origin.data_sha256 = json.at("data_sha256");
    origin.public_sha256 = json.at("public_sha256");
    origin.generator_sha256 = json.value("generator_sha256", Names());
    origin.split_sha256 = json.at("split_sha256");
    original.fill(json.at("config").get<std::string>(), (path_ / kOrigin).string());
  });
  origin.config = load_config(path_ / kConfig, {}, methods);
  for (const std::string& key : origin.config.differences(original)) {
    if (may_change_on_resume(key)) continue;
    throw InputError("{}: {} has been changed since the run began. Put it back as {} has it, or start a new run",
                     (path_ / kConfig).string(), key, kOrigin);
  }
  return origin;
}

Experiment RunFolder::load_experiment(const Methods& methods, std::optional<int64_t> rounds) const {
  Origin began = origin(methods);
  Config& config = began.config;
  if (rounds) config.set(options::kRounds, *rounds);

  Corpus corpus = load_configured_data(config);
  constexpr const char* kOther = "this is not the data that the run began with";
  if (fingerprint(corpus.data) != began.data_sha256) config.refuse(options::kDataPath, kOther);
  if (fingerprint(corpus.public_data) != began.public_sha256) config.refuse(options::kPublicPath, kOther);
  const std::string split_file = path_ / kSplit;
  const std::string split = read_file(split_file, kMaxFileBytes);
  if (Hasher().add(split).finish() != began.split_sha256)
    throw InputError("{} does not match its checksum", split_file);
  Split shares = split_from_arrays(parse_safetensors(split, split_file).arrays, corpus.data->size(), split_file);
  Experiment experiment = prepare(std::move(config), methods, std::move(corpus), std::move(shares), began.past);
  began.require_same_generator(experiment);
  return experiment;
}

void RunFolder::Origin::require_same_generator(const Experiment& experiment) const {
  if (generator_hashes(experiment) == generator_sha256) return;
  throw InputError("the generator is not the one that the run began with. {} lists its files and their hashes",
                   kOrigin);
}

void RunFolder::write_config(const Config& config) const { write_atomically(path_ / kConfig, resolved_toml(config)); }

std::vector<Json> RunFolder::rewind_metrics(int64_t bytes) const {
  const OutputFile exists(metrics(), OutputFile::Mode::kAppend);
  const std::string text = read_file(metrics(), kMaxFileBytes).substr(0, bytes);
  if (std::ssize(text) < bytes)
    throw InputError("{} is cut off: the checkpoint expects {} bytes", metrics().string(), bytes);
  std::vector<Json> lines;
  for (const auto line : std::views::split(text, '\n')) {
    if (line.empty()) continue;
    lines.push_back(Json::parse(line.begin(), line.end(), nullptr, false));
    if (!lines.back().is_object()) throw InputError("{}:{}: the line is damaged", metrics().string(), lines.size());
  }
  fs::resize_file(metrics(), bytes);
  return lines;
}

int64_t RunFolder::append_metrics(const Json& line) const {
  OutputFile(metrics(), OutputFile::Mode::kAppend).write(json_text(line));
  return static_cast<int64_t>(fs::file_size(metrics()));
}

void RunFolder::log(const std::string& line) const {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  OutputFile(path_ / "run.log", OutputFile::Mode::kAppend).write(fmt::format("{:%FT%TZ} {}\n", now, printable(line)));
}

void RunFolder::write_picture(const std::string& name, int round, const std::vector<Image>& images) const {
  constexpr int64_t kColumns = 10;
  fs::create_directories(path_ / "images");
  write_atomically(path_ / "images" / fmt::format("{}-{:07}.png", name, round),
                   png_sheet(images, std::min(kColumns, std::ssize(images))));
}

void RunFolder::write_summary(const Json& summary) const {
  write_atomically(path_ / "summary.json", json_text(summary, 1));
}

}  // namespace medley
