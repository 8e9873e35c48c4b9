#include "api/call.h"

#include "core/text.h"
#include "core/threads/profile.h"
#include "data/options.h"
#include "data/reading.h"
#include "federation/plan/options.h"
#include "model/device.h"

namespace medley {

ApiCall::ApiCall(const RunOptions& options)
    : options_(options), context_{.cancel = options.cancel}, methods_(built_in_methods()) {
  for (const Method& method : options.methods) {
    if (std::ranges::find(methods_, method.name, &Method::name) != methods_.end())
      throw RunError("there are two methods called {}", method.name);
    methods_.push_back(method);
  }
  if (options.device == Device::kCuda) use_gpu();
}

void ApiCall::warn_of(const Names& warnings) {
  for (const std::string& warning : warnings) observer().warning(warning);
}

HostOptions ApiCall::hosting() const {
  return {.workers = options_.workers, .world = options_.cluster != nullptr ? options_.cluster->world() : nullptr};
}

Config ApiCall::config_of(const Study& study) const { return load_config(study.config, settings_of(study), methods_); }

RunResult ApiCall::finish(const Experiment& experiment, const RunFolder& folder) {
  if (options_.profile) profile::start();
  try {
    return {folder.path(), simulate(experiment, folder, hosting(), observer())};
  } catch (const InputError&) {
    throw;
  } catch (const Diverged&) {
    throw;  // It would do so again.
  } catch (const std::exception&) {
    observer().note("To go on from the last checkpoint: medley resume " + shell_word(folder.path().string()));
    throw;
  }
}

Names settings_of(const Study& study) {
  Names settings = study.settings;
  if (!study.arrays.empty()) settings.push_back(options::kDataPath.key + '=' + to_toml(std::string(kInMemory)));
  return settings;
}

}  // namespace medley
