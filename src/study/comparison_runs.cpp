#include "study/comparison_runs.h"

#include "core/text.h"
#include "core/threads/run_context.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "federation/cleaning.h"
#include "report/run/run_files.h"

namespace medley {
namespace {

constexpr const char* kClaims = ".claims";

// With at least the rounds that the config asks for.
bool has_finished(const fs::path& folder, const Config& config) {
  try {
    if (!holds_run(folder)) return false;
    const report::RunFiles run = report::read_run(folder);
    return run.finished() && (run.summary.stopped_early || run.summary.rounds >= config[options::kRounds]);
  } catch (const InputError&) {
    return false;  // Resuming mends a damaged summary, and names whatever it cannot mend.
  }
}

// All that decides a run's resolved config, but for the data itself.
std::string request_text(const Config& config) {
  std::string text = resolved_toml(config);
  for (const auto* path : {&options::kDataPath, &options::kPublicPath}) {
    if (config.given(*path)) text += config.path_of(*path).string() + '\n';
  }
  return Hasher().add(text).finish();
}

std::string receipt(const std::string& asked, const std::string& resolved) {
  return Hasher().add(asked).add(resolved).finish();
}

std::string stored_config(const fs::path& folder) { return read_file(folder / "config.toml", int64_t{1} << 20U); }

bool is_data_key(const Declaration& option) { return option.key.starts_with("data."); }

std::string data_settings(const Config& config) {
  return config.to_toml([&](const Declaration& option) { return is_data_key(option) && config.given(option); });
}

// Only what a run folder keeps, so that two configs can be told apart by what bears on the run.
Config as_stored(const Config& config, const Methods& methods) {
  Config stored(all_options(methods));
  stored.fill(resolved_toml(config), "config.toml");
  return stored;
}

Config config_in(const fs::path& run, const Methods& methods) {
  Config config = load_config(run / "config.toml", {}, methods);
  keep_stored_rules(config);
  return config;
}

// Runs that are added to a comparison must read the data as those in it did.
void keep_rules_of(const fs::path& run, std::vector<Variant>& variants, const Methods& methods) {
  const int64_t rules = config_in(run, methods)[options::kRules];
  for (Variant& variant : variants) {
    for (Candidate& candidate : variant.candidates) {
      if (rules != kNewestRules) candidate.config.set_default(options::kRules, rules);
    }
  }
}

std::string reason_of(const std::exception& error) {
  if (const auto* torch = dynamic_cast<const c10::Error*>(&error)) return torch->what_without_backtrace();
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

}  // namespace

ComparisonRuns::ComparisonRuns(const ComparisonRequest& request, fs::path folder, const Methods& methods)
    : folder_(std::move(folder)),
      methods_(methods),
      arrays_(request.arrays),
      variants_(plan_comparison(request, methods)) {
  if (holds_run(folder_) || (fs::exists(folder_) && !fs::is_directory(folder_))) {
    RunFolder::require_free(folder_);
  }
  std::map<std::string, std::string> receipts;
  try {
    earlier_ = report::read_listing(folder_);
    for (const report::ListedRun& run : earlier_) receipts[run.folder] = run.checked;
  } catch (const NewerFormat&) {
    throw;
  } catch (const InputError&) {
    receipts.clear();  // A damaged list costs only a second look at the data.
  }
  const auto has_begun = [&](const auto& run) { return holds_run(folder_ / run.first); };
  if (const auto begun = std::ranges::find_if(receipts, has_begun); begun != receipts.end())
    keep_rules_of(folder_ / begun->first, variants_, methods);

  for (size_t variant = 0; variant < variants_.size(); ++variant) {
    const std::vector<Candidate>& candidates = variants_[variant].candidates;
    const size_t first = runs_.size();
    bool known = true;
    for (int offset = 0; offset < request.seeds; ++offset) {
      for (size_t candidate = 0; candidate < candidates.size(); ++candidate) {
        Run& run = runs_.emplace_back(listed_run(variants_[variant], candidates[candidate], offset), variant, candidate,
                                      static_cast<int64_t>(first + candidate * request.seeds) + offset);
        const fs::path path = folder_ / run.listed.folder;
        run.asked = request_text(config_of(run));
        run.finished = has_finished(path, config_of(run));
        if (run.finished) run.listed.checked = receipt(run.asked, stored_config(path));
        known = known && run.finished && run.listed.checked == receipts[run.listed.folder];
      }
    }
    if (known) continue;
    keep_split_of_earlier_runs(variants_[variant]);
    resolve(variant, request);
    for (Run& run : std::span(runs_).subspan(first)) check_folder(run);
  }
}

Config ComparisonRuns::config_of(const Run& run) const {
  Config config = variants_[run.variant].candidates[run.candidate].config;
  config.set(options::kSeed, run.listed.seed);
  return config;
}

Experiment ComparisonRuns::prepared(Config config, size_t variant) {
  const std::string asked = data_settings(config);
  if (loaded_ && loaded_->variant == variant && std::ranges::count(loaded_->settings, asked) > 0) {
    for (const Declaration& option : all_options(methods_)) {
      if (is_data_key(option)) config.unset(option);
    }
    config.fill(loaded_->settings.back(), "the comparison's data");
  } else {
    loaded_.reset();  // before the next is read, to halve the peak
    Corpus corpus = load_configured_data(config, arrays_);
    loaded_ = Loaded{variant, {asked, data_settings(config)}, std::move(corpus)};
  }
  Corpus corpus = loaded_->corpus;
  Split split = partition(corpus, config, config[options::kSeed], config[options::kBatch], corpus.warnings);
  return prepare(std::move(config), methods_, std::move(corpus), std::move(split));
}

// A method that joins a comparison takes its split, whatever its own defaults are.
void ComparisonRuns::keep_split_of_earlier_runs(Variant& variant) {
  const auto earlier = std::ranges::find_if(earlier_, [&](const report::ListedRun& run) {
    return run.shared == variant.shared && holds_run(folder_ / run.folder);
  });
  if (earlier == earlier_.end()) return;
  const Config stored = config_in(folder_ / earlier->folder, methods_);
  const auto is_default = [&](const Declaration& option) {
    return std::ranges::count(variant.split_defaults, option.key) > 0;
  };
  for (const std::string& key : stored.differences(variant.candidates.front().config)) {
    if (key != options::kMinSamples.key && std::ranges::count(variant.split_defaults, key) > 0)
      notes_.push_back(
          fmt::format("{} stays as the earlier runs had it, though a new method has another default", key));
  }
  for (Candidate& candidate : variant.candidates) {
    for (const Declaration& option : all_options(methods_)) {
      if (is_default(option)) candidate.config.unset(option);
    }
    candidate.config.fill(stored.to_toml(is_default), "the earlier runs' split");
  }
}

// Fills in the defaults that depend on the data, and so finds whatever keeps a method from running.
void ComparisonRuns::resolve(size_t variant, const ComparisonRequest& request) {
  std::vector<Candidate>& candidates = variants_[variant].candidates;
  std::optional<Split> common;
  for (Candidate& candidate : candidates) {
    check_stop();
    if (const Config& first = candidates.front().config; first.given(options::kMinSamples)) {
      candidate.config.set_default(options::kMinSamples, first[options::kMinSamples]);
    }
    const Experiment experiment = prepared(candidate.config, variant);
    if (!common) common = experiment.split;
    if (experiment.split != *common) {
      throw InputError("{} and {} split the data differently by default; set these keys for both: {}",
                       candidates.front().method, candidate.method,
                       fmt::join(experiment.config().differences(candidates.front().config), ", "));
    }
    if ((request.best_round || !request.tuned.empty()) && !experiment.setup.has_held_out) {
      throw InputError("{} needs validation data; add, say, --set split.validation_fraction=0.1",
                       request.best_round ? "--best-round" : "--tune");
    }
    candidate.config = experiment.config();
  }
}

// A folder from an earlier comparison is taken up again, but only if it holds this very run.
void ComparisonRuns::check_folder(Run& run) const {
  const fs::path path = folder_ / run.listed.folder;
  const Config config = config_of(run);
  try {
    RunFolder::require_free(path);
    run.listed.checked = receipt(run.asked, resolved_toml(config));
    return;
  } catch (const InputError&) {
    if (!holds_run(path)) throw;  // Asked last, since another shard may be starting it just now.
  }
  const Config stored = as_stored(config_in(path, methods_), methods_);
  const Names keys = stored.differences(as_stored(config, methods_));
  if (keys == Names{options::kRounds.key} && stored[options::kRounds] < config[options::kRounds]) {
    run.listed.checked = receipt(run.asked, resolved_toml(config));
    return;
  }
  if (!keys.empty()) {
    throw InputError("{} holds a run with other settings ({}). Choose another --out", path.string(),
                     fmt::join(keys, ", "));
  }
  run.listed.checked = receipt(run.asked, stored_config(path));
}

void ComparisonRuns::attempt(const Run& run, const Hooks& hooks) {
  const fs::path path = folder_ / run.listed.folder;
  if (holds_run(path)) {
    loaded_.reset();
    const RunFolder folder = RunFolder::open(path);
    return hooks.run(folder.load_experiment(methods_, config_of(run)[options::kRounds], arrays_), folder);
  }
  const Experiment experiment = prepared(config_of(run), run.variant);
  hooks.run(experiment, RunFolder::create(path, experiment));
}

Names ComparisonRuns::complete(const Shard& shard, const Hooks& hooks) {
  std::error_code error;
  fs::create_directories(folder_ / kClaims, error);
  if (error) throw InputError("cannot create {}: {}", folder_.string(), error.message());
  std::vector<report::ListedRun> listing(runs_.size());
  std::ranges::transform(runs_, listing.begin(), &Run::listed);
  report::write_listing(folder_, listing);

  for (const std::string& note : notes_) hooks.note(note);
  Names failed;
  const auto mine = std::ranges::count_if(runs_, [&](const Run& run) { return shard.has(run.place); });
  int64_t number = 0;
  for (const Run& run : runs_) {
    if (!shard.has(run.place)) continue;
    check_stop();
    const fs::path path = folder_ / run.listed.folder;
    const std::string title = fmt::format("Run {} of {}: {}", ++number, mine, path.string());
    OutputFile claim(folder_ / kClaims / run.listed.folder, OutputFile::Mode::kAppend);
    if (const bool claimed = claim.try_lock(); !claimed || run.finished || has_finished(path, config_of(run))) {
      hooks.note(title + (claimed ? " is finished already" : " is being run by another process"));
      continue;
    }
    hooks.note(title);
    fs::remove(report::failure_note(folder_, run.listed));
    try {
      attempt(run, hooks);
      remove_spare_checkpoints(RunFolder::open(path), Keeping::kLast);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& fault) {
      hooks.note(fmt::format("{} failed: {}", run.listed.folder, reason_of(fault)));
      write_atomically(report::failure_note(folder_, run.listed), reason_of(fault) + '\n');
      failed.push_back(run.listed.folder);
    }
  }
  return failed;
}

}  // namespace medley
