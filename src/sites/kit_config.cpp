#include "sites/kit_config.h"

#include "core/text.h"
#include "data/dictionary/conformance.h"
#include "data/download/catalogue.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/sources/source.h"
#include "data/split/partition.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "privacy/allocation.h"
#include "privacy/options.h"
#include "sites/agreement.h"
#include "sites/other_studies.h"
#include "study/description/noisy_sums.h"

namespace medley::sites {
namespace {

using namespace options;  // NOLINT(google-build-using-namespace)

bool has_data(const Config& config) {
  std::error_code unreadable;
  const KnownData* known = find_known_data(config[kDataPath]);
  return fs::exists(config.path_of(kDataPath), unreadable) || (known != nullptr && find_installed(*known));
}

void make_paths_whole(Config& config, const Methods& methods) {
  for (const Declaration& option : all_options(methods)) {
    if (option.key != kDataPath.key && option.key != kPublicPath.key && !option.key.ends_with(".generator")) continue;
    const Option<std::string> named(option.key, std::nullopt, "");
    std::error_code unreadable;
    if (config.given(named) && fs::exists(config.path_of(named), unreadable))
      config.set(named, config.path_of(named).string());
  }
  if (config.given(kGroup) || config.given(kModelList)) configured_blueprints(config);
}

void settle_names(Config& config) {
  const Names names = config[kSiteNames];
  if (names.empty()) return;
  try {
    Kit::require_fit(names);
  } catch (const InputError& error) {
    config.refuse(kSiteNames, error.what());
  }
  config.set(kClients, std::ssize(names));
  if (const auto left_out = std::ranges::find(names, config[kLeaveOut]); left_out != names.end())
    config.set(kLeaveOut, std::to_string(left_out - names.begin()));
}

// The data at hand may be a sample, with other clients than the sites.
void try_on(Corpus corpus, Config& config, const Methods& methods, Observer& observer) {
  Config trial = config;
  if (config.given(kSiteNames) && !corpus.shares.empty() && std::ssize(corpus.shares) != config[kClients] &&
      (!config.given(kScheme) || config[kScheme] == Scheme::kNatural))
    trial.set(kScheme, "iid");
  Split split = partition(corpus, trial, trial[kSeed], trial[kBatch], corpus.warnings);
  const Experiment tried = prepare(std::move(trial), methods, std::move(corpus), std::move(split));
  for (const std::string& warning : tried.corpus.warnings) observer.warning(warning);
  if (protects_patients(config)) {
    observer.note(
        "The kits hold the classes and the columns that were found in the data at hand, and a dictionary holds its "
        "ranges and categories. ε does not cover those, so check that they are no secret.");
  }
  config.set(kClients, int64_t{tried.setup.clients});
  if (config.given(kWeights)) config.set(kWeights, tried.config()[kWeights]);
}

void warn_of_drafted(const Preparation& preparation, Observer& observer) {
  if (!preparation.reading.dictionary || !preparation.drafted) return;
  Names names;
  for (const Dictionary::Entry& entry : preparation.drafted->columns) {
    const Dictionary::Entry* given = preparation.reading.dictionary->find(entry.name);
    if (given == nullptr || given->type != entry.type) names.push_back(entry.name);
  }
  if (names.empty()) return;
  observer.warning(
      fmt::format("the dictionary has no entry of the right type for {}, so the sites are held to one that is drafted "
                  "from the data. Read it in their {}",
                  first_few(names, 20), Kit::kDictionary));
}

// Returns the dictionary, which the data completes if it is here. A description needs one even if the config has none.
std::shared_ptr<const Dictionary> settle_reading(Config& config, StudyKind kind, const Methods& methods,
                                                 Observer& observer) {
  if (!has_data(config)) {
    if (!config.given(kClients))
      config.refuse(kDataPath,
                    "the data is not here, so name the sites in sites.names, or count them in split.clients");
    observer.note("The config's data is not here, so the config was not tried on it. Each site needs --data.");
    pin_by_dictionary(config);
    return Reading::from(config).dictionary;
  }
  const bool wanted = !config[kDictionary].empty() || kind == StudyKind::kDescription;
  const Corpus corpus = load_configured_data(config, {}, wanted ? DataUse::kDrafting : DataUse::kSimulation);
  if (kind == StudyKind::kTraining) {
    try_on(corpus, config, methods, observer);
  } else {
    for (const std::string& warning : corpus.warnings) observer.warning(warning);
  }
  warn_of_drafted(*corpus.preparation, observer);
  return corpus.preparation->drafted;
}

// Exact sums tell much about a site's rows, so they are masked where that can be done and the config is silent.
bool mask_if_exact(Config& config, const Methods& methods) {
  if (!method_of(config, methods).exact_sums || config.given(kSecureSum) ||
      cohort_of(static_cast<int>(config[kClients]), config) < privacy::kFewestToMask)
    return false;
  config.set(kSecureSum, true);
  return true;
}

// A study that does not train has no use for the rest, and whether it is masked is each site's own choice.
void keep_what_applies(Config& config, StudyKind kind, const Methods& methods) {
  const bool with_noise = protects_patients(config);
  if (with_noise) privacy::release_for(config, 1);
  if (kind == StudyKind::kEvaluation && privacy_unit(config) == "group")
    config.refuse(kPrivacyUnit,
                  "a model reads new rows without their groups, so a study that evaluates can protect only records");
  if (with_noise && kind == StudyKind::kDescription) description::require_dictionary(config);
  for (const Declaration& option : all_options(methods)) {
    const bool reads = option.key.starts_with("data.") || option.key == kSplitGroup.key;
    if (with_noise &&
        std::ranges::count(Names{kPrivacyUnit.key, kEpsilon.key, kDelta.key, kColluding.key}, option.key) > 0)
      continue;
    if (!option.key.starts_with("sites.") && option.key != kDataPath.key && option.key != kClients.key &&
        (!reads || kind == StudyKind::kEvaluation))
      config.unset(option);
  }
  config.unset(kPublicPath);
}

}  // namespace

KitConfig KitConfig::of(Config config, StudyKind kind, const Methods& methods, Observer& observer) {
  if (kind != StudyKind::kTraining) keep_what_applies(config, kind, methods);
  make_paths_whole(config, methods);
  config.set_default(kRules, kNewestRules);
  settle_names(config);
  const std::shared_ptr<const Dictionary> dictionary =
      kind == StudyKind::kEvaluation ? nullptr : settle_reading(config, kind, methods, observer);
  if (config[kClients] > Kit::kMostSites)
    config.refuse(kClients, fmt::format("a federation has at most {} sites", with_commas(Kit::kMostSites)));
  config.unset(kColumnMapping);
  config.unset(kDictionary);
  if (kind == StudyKind::kDescription) contents_for(config);
  if (dictionary) config.set(kDictionary, Kit::kDictionary);
  const bool masked = kind == StudyKind::kTraining && mask_if_exact(config, methods);
  const int sites = static_cast<int>(config[kClients]);
  require_fit_for_sites(config, sites);
  return {std::move(config), dictionary ? dictionary->text() : "", sites, masked};
}

}  // namespace medley::sites
