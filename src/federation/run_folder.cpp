#include "federation/run_folder.h"

#include <fmt/chrono.h>

#include <chrono>
#include <ranges>

#include "core/text.h"
#include "data/options.h"
#include "data/reading.h"
#include "data/reading_options.h"
#include "data/sources/source.h"
#include "data/split/leaks.h"
#include "data/split/partition.h"
#include "federation/plan/footprint.h"
#include "federation/plan/options.h"
#include "formats/arrays/safetensors.h"
#include "image/sheet.h"
#include "medley/run.h"

namespace medley {
namespace {

constexpr const char* kLock = ".lock";
constexpr const char* kExtending = ".extending";  // while an earlier run's files are being copied
constexpr const char* kSplit = "split.safetensors";
constexpr const char* kSurvey = "survey.safetensors";
constexpr int64_t kMaxFileBytes = int64_t{8} << 30U;

Names generator_files(const Plan& plan) { return plan.setup.generator ? plan.setup.generator->files : Names(); }

Names hashes_of(Names files) {
  for (std::string& file : files) file = hash_file(file);
  return files;
}

// Without what only the holder of the data knows.
RunInfo info_of(const Plan& plan, const Names& data_files) {
  RunInfo info{.release = std::string(version()),
               .sample_shape = plan.data_summary.type.shape,
               .classes = plan.setup.classes,
               .class_names = plan.data_summary.class_names,
               .earlier_rounds = plan.schedule.past().rounds,
               .earlier_stages = plan.schedule.past().stages,
               .leaks = leaks_among(plan.warnings),
               .first_config = resolved_toml(plan.config())};
  const auto record = [&](const Names& files) {
    Names hashes = hashes_of(files);
    for (size_t i = 0; i < files.size(); ++i) info.inputs.push_back({files[i], hashes[i]});
    return hashes;
  };
  record(data_files);
  info.generator_sha256 = record(generator_files(plan));
  info.model_sha256 = record(plan.setup.pretrained.files);
  for (const ClientSummary& client : plan.data_summary.clients) {
    const Graph& network = plan.setup.network_of(static_cast<int>(info.clients.size()));
    info.clients.push_back({client.name, network.name(), {client.class_counts.begin(), client.class_counts.end()}});
  }
  return info;
}

// A start that was killed leaves the lock and some of these, but no config.toml, which is written last.
bool is_left_by_failed_start(const fs::path& entry) {
  const fs::path name = entry.extension() == kPartialSuffix ? entry.stem() : entry.filename();
  const bool extending = fs::exists(entry.parent_path() / kExtending);
  return fs::exists(entry.parent_path() / kLock) &&
         (name == kLock || name == kExtending || name == kRunInfoFile || name == kSplit || name == "sites" ||
          name == kSurvey || (extending && (name == kMetricsFile || name == "checkpoints" || name == "privacy")) ||
          entry.filename() == partial_name(kConfigFile));
}

bool may_change_on_resume(const std::string& key) {
  return key == options::kRounds.key || key == options::kDataPath.key || key == options::kPublicPath.key ||
         key == options::kCheckpointSeconds.key || key == options::kMemory.key || key.starts_with("evaluate.") ||
         key == options::kDictionary.key || key == options::kColumnMapping.key || key.starts_with("sites.") ||
         key.ends_with(".generator");
}

}  // namespace

RunFolder::RunFolder(fs::path path, bool lock) : path_(std::move(path)) {
  if (!lock) return;
  try {
    lock_ = std::make_unique<OutputFile>(path_ / kLock, OutputFile::Mode::kAppend);
  } catch (const RunError& error) {
    throw InputError("{}", error.what());
  }
  if (!lock_->try_lock()) throw InputError("{} is in use by another medley process", path_.string());
}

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

RunFolder RunFolder::claim(const fs::path& path) {
  require_free(path);
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("cannot create {}: {}", path.string(), error.message());
  RunFolder folder(path);
  require_free(path);  // Another process may have come and gone before we had the lock.
  for (const char* left : {kSurvey, kMetricsFile, "checkpoints", "privacy", kExtending}) fs::remove_all(path / left);
  return folder;
}

void RunFolder::seal(const Plan& plan) const {
  write_config(plan.config());
  sync_to_disk(fs::canonical(path_).parent_path());
}

RunFolder RunFolder::create(const fs::path& path, const Experiment& experiment,
                            const std::function<void(const RunFolder&)>& inherit) {
  require_room(experiment, path);
  RunFolder folder = claim(path);
  const std::string split = Safetensors({.arrays = split_to_arrays(experiment.split)}).joined();
  write_atomically(path / kSplit, split);
  RunInfo info = info_of(experiment, experiment.corpus.files);
  info.data_sha256 = fingerprint(experiment.fit.data);
  info.public_sha256 = fingerprint(experiment.fit.public_data);
  info.split_sha256 = Hasher().add(split).finish();
  if (!experiment.fit.total.empty()) {
    const std::string total = Safetensors({.arrays = experiment.fit.total}).joined();
    write_atomically(path / kSurvey, total);
    info.survey_sha256 = Hasher().add(total).finish();
  }
  write_run_info(info, path);
  if (inherit) {
    write_atomically(path / kExtending, "");
    inherit(folder);
  }
  folder.seal(experiment);
  fs::remove(path / kExtending);
  return folder;
}

RunFolder RunFolder::create_served(const fs::path& path, const Plan& plan) {
  RunFolder folder = claim(path);
  RunInfo info = info_of(plan, {});
  info.served = true;
  write_run_info(info, path);
  folder.seal(plan);
  return folder;
}

RunFolder RunFolder::open(const fs::path& path) {
  if (!holds_run(path)) {
    throw InputError("{} holds no run: it has no {}. Start one with `medley run`", path.string(),
                     fs::exists(path / kConfigFile) ? kRunInfoFile : kConfigFile);
  }
  return RunFolder(path);
}

RunFolder::Origin RunFolder::origin(const Methods& methods) const {
  Origin origin{read_run_info(path_), load_config(path_ / kConfigFile, {}, methods)};
  if (origin.first_config.empty())
    throw InputError("{} is damaged: it lacks the config", (path_ / kRunInfoFile).string());
  Config original(all_options(methods));
  original.fill(origin.first_config, (path_ / kRunInfoFile).string());
  keep_stored_rules(origin.config);
  keep_stored_rules(original);
  for (const std::string& key : origin.config.differences(original)) {
    if (may_change_on_resume(key)) continue;
    throw InputError("{}: {} has been changed since the run began. Put it back as {} has it, or start a new run",
                     (path_ / kConfigFile).string(), key, kRunInfoFile);
  }
  return origin;
}

Experiment RunFolder::load_experiment(const Methods& methods, std::optional<int64_t> rounds,
                                      const Arrays& arrays) const {
  Origin began = origin(methods);
  if (began.served) {
    throw InputError("{} is a server's run, and its data and models are at the sites. To go on, repeat `medley serve`",
                     path_.string());
  }
  Config& config = began.config;
  if (rounds) config.set(options::kRounds, *rounds);

  Corpus corpus = load_configured_data(config, arrays);
  constexpr const char* kOther = "this is not the data that the run began with";
  if (fingerprint(corpus.data) != began.data_sha256) config.refuse(options::kDataPath, kOther);
  if (fingerprint(corpus.public_data) != began.public_sha256) config.refuse(options::kPublicPath, kOther);
  const std::string split_file = path_ / kSplit;
  const std::string split = read_file(split_file, kMaxFileBytes);
  if (Hasher().add(split).finish() != began.split_sha256)
    throw InputError("{} does not match its checksum", split_file);
  Split shares = split_from_arrays(parse_safetensors(split, split_file).arrays, corpus.data->size(), split_file);
  Experiment experiment =
      prepare(std::move(config), methods, std::move(corpus), std::move(shares), began.past(), survey_total());
  began.require_same_files(experiment);
  return experiment;
}

Arrays RunFolder::survey_total() const {
  const std::string sha256 = read_run_info(path_).survey_sha256;
  if (sha256.empty()) return {};
  const std::string file = path_ / kSurvey;
  const std::string bytes = read_file(file, kMaxFileBytes);
  if (Hasher().add(bytes).finish() != sha256) throw InputError("{} does not match its checksum", file);
  return parse_safetensors(bytes, file).arrays;
}

void RunFolder::Origin::require_same_files(const Plan& plan) const {
  const bool same_generator = hashes_of(generator_files(plan)) == generator_sha256;
  if (same_generator && hashes_of(plan.setup.pretrained.files) == model_sha256) return;
  throw InputError("{} is not the one that the run began with. {} lists the files and their hashes",
                   same_generator ? "the file of a network or of its weights" : "the generator", kRunInfoFile);
}

void RunFolder::write_config(const Config& config) const {
  write_atomically(path_ / kConfigFile, resolved_toml(config));
}

std::vector<RoundMetrics> RunFolder::read_metrics(int64_t bytes) const {
  const std::string text = read_file(metrics(), kMaxFileBytes).substr(0, bytes);
  if (std::ssize(text) < bytes)
    throw InputError("{} is cut off: the checkpoint expects {} bytes", metrics().string(), bytes);
  return parse_metrics(text, metrics());
}

std::vector<RoundMetrics> RunFolder::rewind_metrics(int64_t bytes) const {
  const OutputFile exists(metrics(), OutputFile::Mode::kAppend);
  std::vector<RoundMetrics> lines = read_metrics(bytes);
  fs::resize_file(metrics(), bytes);
  return lines;
}

int64_t RunFolder::append_metrics(const RoundMetrics& line) const {
  OutputFile(metrics(), OutputFile::Mode::kAppend).write(json_text(to_json(line)));
  return static_cast<int64_t>(fs::file_size(metrics()));
}

void RunFolder::log(const std::string& line) const {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  OutputFile(path_ / "run.log", OutputFile::Mode::kAppend)
      .write(fmt::format("{:%FT%TZ} {}\n", now, printable(abridged(line))));
}

void RunFolder::write_picture(const std::string& name, int round, const std::vector<Image>& images) const {
  constexpr int64_t kImagesAcross = 10;
  fs::create_directories(path_ / "images");
  write_atomically(path_ / "images" / fmt::format("{}-{:07}.png", name, round),
                   png_sheet(images, std::min(kImagesAcross, std::ssize(images))));
}

void RunFolder::write_summary(const RunSummary& summary) const {
  write_atomically(path_ / kSummaryFile, json_text(to_json(summary), 1));
}

}  // namespace medley
