#include "sites/site/saved_predictors.h"

#include <charconv>
#include <ranges>

#include "core/schema.h"
#include "data/fitting/preprocessing.h"
#include "export/from_run.h"
#include "federation/plan/options.h"
#include "formats/arrays/safetensors.h"
#include "sites/stored_plan.h"

namespace medley::sites {
namespace {

constexpr int kPredictorsFormat = 1;
constexpr const char* kAbout = "site.json";
constexpr std::string_view kRoundPrefix = "round-";

}  // namespace

bool SavedPredictors::are_in(const fs::path& folder) {
  return fs::exists(folder / "party.json") && fs::exists(folder / "begun.json");
}

void SavedPredictors::begin(const Experiment& experiment, const Agreement& agreement, int site) const {
  fs::create_directories(folder_);
  agreement.save(folder_);
  write_atomically(folder_ / Kit::kConfig, resolved_toml(with_files_in(folder_, experiment.config())));
  const Json about{
      {"format", kPredictorsFormat}, {"site", site}, {"preprocessing", preprocessing_of(experiment.corpus, site)}};
  write_atomically(folder_ / kAbout, json_text(about));
}

void SavedPredictors::save(int round, const SavedState& state, const Arrays& model) const {
  const ControlMessage memo{.facts = {{"format", kPredictorsFormat}, {"file", state.file}, {"sha256", state.sha256}},
                            .arrays = model};
  write_atomically(folder_ / fmt::format("{}{}.safetensors", kRoundPrefix, round),
                   Safetensors({.arrays = memo.fields()}).joined());
}

std::map<int, fs::path> SavedPredictors::files() const {
  std::map<int, fs::path> by_round;
  std::error_code none;
  for (const fs::path& file : fs::directory_iterator(folder_, none)) {
    const std::string name = file.filename();
    int round = 0;
    if (name.starts_with(kRoundPrefix) && file.extension() == ".safetensors" &&
        std::from_chars(name.data() + kRoundPrefix.size(), name.data() + name.size(), round).ec == std::errc())
      by_round[round] = file;
  }
  return by_round;
}

void SavedPredictors::keep_only(int round, const std::vector<int>& rounds) const {
  for (const auto& [saved, file] : files()) {
    if (saved > round || (saved < round - 1 && std::ranges::count(rounds, saved) == 0)) fs::remove(file);
  }
}

Exported SavedPredictors::exported(const ExportRequest& request, const Methods& methods) const {
  constexpr int64_t kMaxBytes = int64_t{16} << 30U;
  const std::map<int, fs::path> saved = files();
  if (saved.empty())
    throw InputError("{} has saved no round to export yet. A site that has finished has its model in model/",
                     site_folder_.string());
  const int round = request.round.value_or(saved.rbegin()->first);
  if (!saved.contains(round))
    throw InputError("{} has no checkpoint of round {}. It has those of {}", site_folder_.string(), round,
                     fmt::join(std::views::keys(saved), ", "));
  const std::string path = saved.at(round);
  const ControlMessage memo = ControlMessage::from(parse_safetensors(read_file(path, kMaxBytes), path).arrays);
  const SavedState state{memo.facts.value("file", ""), memo.facts.value("sha256", "")};
  const fs::path states = site_folder_ / "checkpoints";
  if (!state.file.empty() && hash_file(states / state.file) != state.sha256)
    throw InputError("{} is damaged", (states / state.file).string());

  int site = 0;
  Json preprocessing;
  read_versioned(folder_ / kAbout, kPredictorsFormat, [&](const Json& json) {
    site = json.at("site");
    preprocessing = json.at("preprocessing");
  });
  Config config = load_config(folder_ / Kit::kConfig, {}, methods);
  keep_stored_rules(config);
  const Plan plan = stored_plan(std::move(config), folder_, Agreement::load(folder_), methods);
  if (site < 0 || site >= plan.setup.clients) throw InputError("{} is damaged", (folder_ / kAbout).string());
  check_message(memo.arrays, schema_for(plan.protocol.for_evaluation, plan.setup.network_of(site).name()), path);
  if (request.common && plan.protocol.common_predictor.empty())
    throw InputError("{} has no model that all sites share", plan.method.name);
  const ClientState self = state.file.empty() ? ClientState::fresh(plan, site)
                                              : ClientState::restored(plan, site, read_state(states, state));
  return exported_from(plan, preprocessing, site, round, self.half->predictors(Message(memo.arrays), self.model),
                       site_folder_, request.common ? plan.protocol.common_predictor : request.predictor);
}

}  // namespace medley::sites
