#include "federation/extension.h"

#include "core/text.h"
#include "data/options.h"
#include "data/privacy_unit.h"
#include "data/reading.h"
#include "data/scenario/scenario_options.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "federation/checkpoint/checkpoints.h"
#include "federation/plan/options.h"
#include "federation/server/budgets.h"
#include "privacy/spending.h"

namespace medley {
namespace {

using namespace options;

// The saved state rests on these.
bool is_fixed(const std::string& key) {
  const Names encoding{"data.numeric",    "data.categorical", "data.text",     "data.length",
                       "data.vocabulary", "data.window",      "data.scaling",  "data.survey",
                       "data.classes",    "data.rules",       "data.verbatim", "data.max_categories"};
  return std::ranges::find(encoding, key) != encoding.end() || key.starts_with("privacy.") ||
         key.starts_with("model.") || key.starts_with("method.") || key == kMostClasses.key || key == kClients.key ||
         key == kMean.key || key == kDeviation.key || key == kPreset.key || key == kRounds.key;
}

// The earlier config without what described the earlier data, and with the user's changes.
Config next_config(const RunFolder::Origin& origin, const Extension& extension) {
  Config config = origin.config;
  for (const Declaration* option : Declarations{&kDataLimit, &kScheme, &kMinSamples, &kCommonTest, &kImbalance,
                                                &kStages, &kClassesPerTask, &kStagedRounds}) {
    config.unset(*option);
  }
  if (config[kTestFraction] == 0) config.unset(kTestFraction);
  config.unset(kDataPath);
  config.set(kDataPath, extension.data);
  config.set(kMostClasses, origin.classes);
  const Config before = config;
  for (const std::string& assignment : extension.settings) config.assign(assignment);
  for (const std::string& key : config.differences(before)) {
    if (is_fixed(key))
      throw InputError("--set {}: this cannot change within a run{}", key, key == kRounds.key ? "; use --rounds" : "");
  }
  resolve_training(config);
  return config;
}

Manifest final_state(const RunFolder& earlier, Checkpoints& checkpoints, int64_t rounds) {
  const std::optional<Manifest> found = checkpoints.recover([](const std::string& /*fault*/) {});
  if (const auto summary = find_summary(earlier.path()); summary && summary->stopped_early) rounds = summary->rounds;
  if (!found || found->round != rounds) {
    throw InputError("{} has no whole checkpoint of its last round, {}. Finish it first: medley resume {}",
                     earlier.path().string(), rounds, shell_word(earlier.path().string()));
  }
  return *found;
}

}  // namespace

std::pair<Experiment, RunFolder> begin_extension(const RunFolder& earlier, const Extension& extension,
                                                 const fs::path& path, const Methods& methods) {
  RunFolder::require_free(path);
  const RunFolder::Origin origin = earlier.origin(methods);
  if (origin.served) throw InputError("{} is a server's run, and its models are at the sites", earlier.path().string());
  if (task_in(origin.config) != TaskKind::kClassification)
    throw InputError("{} is not a run of classification, and only those have stages to add to",
                     earlier.path().string());
  if (protects_patients(origin.config))
    throw InputError("{} has spent its privacy budget on the rows that it had. Start a new run on the new ones",
                     earlier.path().string());
  Checkpoints checkpoints(earlier.checkpoints());
  const Manifest manifest = final_state(earlier, checkpoints, origin.config[kRounds]);
  const int clients = static_cast<int>(manifest.parties.size()) - 1;
  const int stages = std::ranges::max(stage_counts(origin.config, clients));
  const Past past{.rounds = manifest.round, .stages = origin.earlier_stages + stages};

  Config config = next_config(origin, extension);
  config.set(kRounds,
             past.rounds + extension.rounds.value_or(std::max((past.rounds - origin.earlier_rounds) / stages, 1)));
  Corpus corpus = load_configured_data(config);
  const auto require_same_shape = [&](const Config& given, const Shape& shape) {
    if (shape == origin.sample_shape) return;
    given.refuse(kDataPath, fmt::format("its samples are {}, and the run's models take {}", fmt::join(shape, "×"),
                                        fmt::join(origin.sample_shape, "×")));
  };
  // Other data gets its shape when it is fitted.
  if (corpus.data->modality == Modality::kImage) require_same_shape(config, corpus.data->sample_shape());
  if (!corpus.shares.empty() && !config.given(kScheme) && std::ssize(corpus.shares) != clients) {
    config.refuse(kDataPath,
                  fmt::format("it is split among {} clients, and the run has {}. Set split.scheme to deal it anew",
                              corpus.shares.size(), clients));
  }
  if (corpus.shares.empty() && origin.config[kScheme] != Scheme::kNatural)
    config.set_default(kScheme, origin.config.name_of(kScheme));
  Split split = partition(corpus, config, config[kSeed], config[kBatch], corpus.warnings);
  Experiment experiment =
      prepare(std::move(config), methods, std::move(corpus), std::move(split), past, earlier.survey_total());
  require_same_shape(experiment.config(), experiment.data_summary.type.shape);
  origin.require_same_files(experiment);
  require_budget_left(experiment, earlier.path());

  const std::string history = read_file(earlier.metrics(), kMaxDataBytes).substr(0, manifest.metrics_bytes);
  RunFolder folder = RunFolder::create(path, experiment, [&](const RunFolder& made) {
    write_atomically(made.metrics(), history);
    checkpoints.copy(manifest, made.checkpoints());
    // The models remember the earlier data, so what was spent on it stays spent.
    if (const fs::path spent = earlier.path() / privacy::Spending::kFolder; fs::exists(spent)) {
      fs::create_directory(made.path() / spent.filename());
      for (const auto& entry : fs::directory_iterator(spent)) {
        write_atomically(made.path() / spent.filename() / entry.path().filename(),
                         read_file(entry.path(), kMaxDataBytes));
      }
    }
  });
  return {std::move(experiment), std::move(folder)};
}

}  // namespace medley
