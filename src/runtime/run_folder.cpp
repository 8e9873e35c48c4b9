#include "runtime/run_folder.h"

#include <fmt/chrono.h>

#include <chrono>
#include <ranges>

#include "core/safetensors.h"
#include "core/text.h"
#include "data/leaks.h"
#include "data/options.h"
#include "data/partition.h"
#include "data/reading.h"
#include "data/source.h"
#include "image/sheet.h"
#include "runtime/footprint.h"
#include "runtime/options.h"
#include "runtime/version.h"

namespace medley {
namespace {

constexpr int kFormat = 1;
constexpr const char* kLock = ".lock";
constexpr const char* kExtending = ".extending";  // while an earlier run's files are being copied
constexpr const char* kConfig = "config.toml";
constexpr const char* kOrigin = "run.json";
constexpr const char* kSplit = "split.safetensors";
constexpr const char* kSurvey = "survey.safetensors";
constexpr const char* kMetrics = "metrics.jsonl";
constexpr int64_t kMaxFileBytes = int64_t{8} << 30U;

Names generator_files(const Plan& plan) { return plan.setup.generator ? plan.setup.generator->files : Names(); }

Names hashes_of(Names files) {
  for (std::string& file : files) file = hash_file(file);
  return files;
}

// run.json, without what only the holder of the data knows.
Json origin_of(const Plan& plan, const Names& data_files) {
  Json inputs = Json::array();
  const auto record = [&](const Names& files) {
    Names hashes = hashes_of(files);
    for (size_t i = 0; i < files.size(); ++i) inputs.push_back({{"path", files[i]}, {"sha256", hashes[i]}});
    return hashes;
  };
  record(data_files);
  const Names generator = record(generator_files(plan));
  const Names models = record(plan.setup.pretrained.files);
  Json clients = Json::array();
  for (const Enrolment& client : plan.census.clients) {
    const Graph& network = plan.setup.network_of(static_cast<int>(clients.size()));
    Json& entry = clients.emplace_back(Json{{"name", client.name}, {"model", network.name()}});
    if (!client.class_counts.empty()) entry["class_counts"] = client.class_counts;
  }
  return {{"format", kFormat},
          {"medley", version()},
          {"inputs", inputs},
          {"sample_shape", plan.census.type.shape},
          {"classes", plan.setup.classes},
          {"class_names", plan.census.class_names},
          {"earlier_rounds", plan.schedule.past().rounds},
          {"earlier_stages", plan.schedule.past().stages},
          {"data_sha256", ""},
          {"public_sha256", ""},
          {"generator_sha256", generator},
          {"model_sha256", models},
          {"split_sha256", ""},
          {"leaks", leaks_among(plan.warnings)},
          {"config", resolved_toml(plan.config())},
          {"clients", clients}};
}

// A start that was killed leaves the lock and some of these, but no config.toml, which is written last.
bool is_left_by_failed_start(const fs::path& entry) {
  const fs::path name = entry.extension() == kPartialSuffix ? entry.stem() : entry.filename();
  const bool extending = fs::exists(entry.parent_path() / kExtending);
  return fs::exists(entry.parent_path() / kLock) &&
         (name == kLock || name == kExtending || name == kOrigin || name == kSplit || name == "sites" ||
          name == kSurvey || (extending && (name == kMetrics || name == "checkpoints" || name == "privacy")) ||
          entry.filename() == partial_name(kConfig));
}

bool may_change_on_resume(const std::string& key) {
  return key == options::kRounds.key || key == options::kDataPath.key || key == options::kPublicPath.key ||
         key == options::kCheckpointSeconds.key || key == options::kMemory.key || key.starts_with("evaluate.") ||
         key.starts_with("sites.") || key.ends_with(".generator");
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

RunFolder RunFolder::claim(const fs::path& path) {
  require_free(path);
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("cannot create {}: {}", path.string(), error.message());
  RunFolder folder(path);
  require_free(path);  // Another process may have come and gone before we had the lock.
  for (const char* left : {kSurvey, kMetrics, "checkpoints", "privacy", kExtending}) fs::remove_all(path / left);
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
  Json origin = origin_of(experiment, experiment.corpus.files);
  origin.update({{"data_sha256", fingerprint(experiment.fit.data)},
                 {"public_sha256", fingerprint(experiment.fit.public_data)},
                 {"split_sha256", Hasher().add(split).finish()}});
  if (!experiment.fit.total.empty()) {
    const std::string total = Safetensors({.arrays = experiment.fit.total}).joined();
    write_atomically(path / kSurvey, total);
    origin["survey_sha256"] = Hasher().add(total).finish();
  }
  write_atomically(path / kOrigin, json_text(origin, 1));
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
  Json origin = origin_of(plan, {});
  origin["served"] = true;
  write_atomically(path / kOrigin, json_text(origin, 1));
  folder.seal(plan);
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
    origin.model_sha256 = json.value("model_sha256", Names());
    origin.served = json.value("served", false);
    origin.split_sha256 = json.at("split_sha256");
    original.fill(json.at("config").get<std::string>(), (path_ / kOrigin).string());
  });
  origin.config = load_config(path_ / kConfig, {}, methods);
  keep_stored_rules(origin.config);
  keep_stored_rules(original);
  for (const std::string& key : origin.config.differences(original)) {
    if (may_change_on_resume(key)) continue;
    throw InputError("{}: {} has been changed since the run began. Put it back as {} has it, or start a new run",
                     (path_ / kConfig).string(), key, kOrigin);
  }
  return origin;
}

Experiment RunFolder::load_experiment(const Methods& methods, std::optional<int64_t> rounds) const {
  Origin began = origin(methods);
  if (began.served) {
    throw InputError("{} is a server's run, and its data and models are at the sites. To go on, repeat `medley serve`",
                     path_.string());
  }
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
  Experiment experiment =
      prepare(std::move(config), methods, std::move(corpus), std::move(shares), began.past, survey_total());
  began.require_same_files(experiment);
  return experiment;
}

Arrays RunFolder::survey_total() const {
  std::string sha256;
  read_versioned(path_ / kOrigin, kFormat, [&](const Json& json) { sha256 = json.value("survey_sha256", ""); });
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
                   same_generator ? "the file of a network or of its weights" : "the generator", kOrigin);
}

void RunFolder::write_config(const Config& config) const { write_atomically(path_ / kConfig, resolved_toml(config)); }

std::vector<Json> RunFolder::read_metrics(int64_t bytes) const {
  const std::string text = read_file(metrics(), kMaxFileBytes).substr(0, bytes);
  if (std::ssize(text) < bytes)
    throw InputError("{} is cut off: the checkpoint expects {} bytes", metrics().string(), bytes);
  std::vector<Json> lines;
  for (const auto line : std::views::split(text, '\n')) {
    if (line.empty()) continue;
    lines.push_back(Json::parse(line.begin(), line.end(), nullptr, false));
    if (!lines.back().is_object()) throw InputError("{}:{}: the line is damaged", metrics().string(), lines.size());
  }
  return lines;
}

std::vector<Json> RunFolder::rewind_metrics(int64_t bytes) const {
  const OutputFile exists(metrics(), OutputFile::Mode::kAppend);
  std::vector<Json> lines = read_metrics(bytes);
  fs::resize_file(metrics(), bytes);
  return lines;
}

int64_t RunFolder::append_metrics(const Json& line) const {
  OutputFile(metrics(), OutputFile::Mode::kAppend).write(json_text(line));
  return static_cast<int64_t>(fs::file_size(metrics()));
}

void RunFolder::log(const std::string& line) const {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  OutputFile(path_ / "run.log", OutputFile::Mode::kAppend)
      .write(fmt::format("{:%FT%TZ} {}\n", now, printable(abridged(line))));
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
