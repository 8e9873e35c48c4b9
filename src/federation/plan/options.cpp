#include "federation/plan/options.h"

#include "core/memory/memory.h"
#include "core/text.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "federation/plan/site_options.h"
#include "medley/errors.h"
#include "privacy/options.h"
#include "privacy/requirements.h"
#include "train/options.h"

namespace medley {
namespace {

// model.group and model.list say the same thing in two ways, so a later layer's use of one replaces the other.
template <class Layer>
void override_with(Config& config, const Layer& layer) {
  const bool had_list = config.given(options::kModelList);
  const bool had_group = config.given(options::kGroup);
  layer();
  if (!config.given(options::kModelList) || !config.given(options::kGroup)) return;
  if (!had_list && !had_group) config.refuse(options::kModelList, "model.group is set too; keep one of them");
  if (had_list) config.unset(options::kModelList);
  if (had_group) config.unset(options::kGroup);
}

void resolve_alias(Config& config, const Methods& methods) {
  for (const Method& method : methods) {
    const auto alias = method.aliases.find(config[options::kMethod]);
    if (alias == method.aliases.end()) continue;
    config.set(options::kMethod, method.name);
    for (const std::string& assignment : alias->second) config.fill(assignment, "method " + alias->first);
    return;
  }
}

// Refuses a method or a setting that needs classes, for a task that has none.
void require_fit_for_task(const Config& config, const Methods& methods) {
  using namespace options;
  if (task_in(config) == TaskKind::kClassification) return;
  const std::string& task = kTaskNames[static_cast<size_t>(task_in(config))];
  if (const Method& method = method_of(config, methods); !method.any_task) {
    Methods able = methods;
    std::erase_if(able, [](const Method& other) { return !other.any_task; });
    config.refuse(kMethod, fmt::format("{} needs classes, and the task is {}. These can learn it: {}", method.name,
                                       task, fmt::join(names_in(able), ", ")));
  }
  const auto refuse_if = [&](bool set, const Declaration& option) {
    if (set) config.refuse(option, fmt::format("this setting needs classes, and the task is {}", task));
  };
  refuse_if(config[kScheme] == Scheme::kPathological || config[kScheme] == Scheme::kTasks, kScheme);
  refuse_if(config[kImbalance] != 1, kImbalance);
  refuse_if(std::ranges::max(config[kStages]) > 1, kStages);
  refuse_if(config.given(kCorruptionRate), kCorruptionRate);
  refuse_if(std::ranges::max(config[kLabelNoiseRate]) > 0, kLabelNoiseRate);
  refuse_if(config[kObjective] != Objective::kPlain, kObjective);
  refuse_if(config[kBalanceClasses], kBalanceClasses);
  refuse_if(config[kSafeguard], kSafeguard);
  refuse_if(!config[kMeasures], kMeasures);
  refuse_if(config[kBestBy] != "accuracy" &&
                (task_in(config) != TaskKind::kMultilabel || config[kBestBy] == "balanced_accuracy"),
            kBestBy);
}

}  // namespace

std::vector<Declaration> all_options(const Methods& methods) {
  using namespace options;
  std::vector<Declaration> all;
  const auto add = [&](const Declarations& declarations) {
    for (const Declaration* declaration : declarations) all.push_back(*declaration);
  };
  add({&kPreset, &kSeed, &kRounds});
  add(of_data());
  add(of_scenario());
  add(of_models());
  add(of_training());
  add(of_privacy());
  add(of_sites());
  add({&kEvaluateEvery, &kEvaluateClients, &kMeasures, &kCurves, &kSubgroups, &kBestBy, &kPatience, &kKeepBest,
       &kExecutor, &kPrecision, &kThreads, &kMemory, &kCheckpointSeconds, &kMethod});
  all.back().allowed.names = names_in(methods);
  for (const Method& method : methods) {
    for (const auto& [alias, settings] : method.aliases) all.back().allowed.names.push_back(alias);
  }
  for (const Method& method : methods) add(method.options);
  return all;
}

Config load_config(const std::filesystem::path& file, const Names& assignments, const Methods& methods) {
  Config config(all_options(methods));
  if (!file.empty()) override_with(config, [&] { config.read(file); });
  for (const std::string& assignment : assignments) override_with(config, [&] { config.assign(assignment); });
  if (!config.given(options::kDataPath)) {
    throw InputError("{}: data.path is missing; give the [data] table one, say path = \"fashion-mnist\"",
                     file.string());
  }
  if (config.given(options::kPreset)) {
    const Preset& preset = *std::ranges::find(presets(), config[options::kPreset], &Preset::name);
    config.fill(preset.toml, "preset " + preset.name);
  }
  resolve_alias(config, methods);
  require_fit_for_task(config, methods);
  if (config[options::kSafeguard] && config[options::kCommonValidation] == 0) {
    config.set_default(options::kValidationFraction, 0.2);
  }
  privacy::set_patient_defaults(config, method_of(config, methods));
  if (const Method& method = method_of(config, methods); method.resolve) method.resolve(config);
  resolve_training(config);
  resolve_schedule(config, config[options::kRounds]);
  if (config.given(options::kMemory) && !parse_size(config[options::kMemory])) {
    config.refuse(options::kMemory, R"(give a size with its unit, such as "512MiB" or "2GiB")");
  }
  if (config[options::kCurves] && (has_noise(config) || config.given(options::kEpsilon)))
    config.refuse(options::kCurves, "their sums are not covered by the noise");
  if (config[options::kBestBy] != "accuracy" && !config[options::kMeasures]) {
    config.refuse(options::kBestBy, "it needs evaluate.measures");
  }
  return config;
}

Names assignments_for_method(const std::string& word, const Methods& methods) {
  const std::string name = lower_case(word);
  for (const Method& method : methods) {
    if (method.name == name || method.aliases.contains(name)) return {options::kMethod.key + '=' + name};
  }
  throw InputError("there is no method \"{}\"; {}", word, suggest(word, options::names_in(methods)));
}

const Method& method_of(const Config& config, const Methods& methods) {
  return *std::ranges::find(methods, config[options::kMethod], &Method::name);
}

std::string resolved_toml(const Config& config) {
  const std::string own_table = fmt::format("method.{}.", config[options::kMethod]);
  return config.to_toml([&](const Declaration& option) {
    if (option.key == options::kPreset.key) return false;  // Its values are spelt out, and it may change later.
    if (option.key == options::kGroup.key) return !config.given(options::kModelList);
    return option.key == options::kMethod.key || !option.key.starts_with("method.") ||
           option.key.starts_with(own_table);
  });
}

}  // namespace medley
