#include <ranges>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "core/text.h"
#include "data/options.h"
#include "report/results.h"
#include "runtime/options.h"

namespace medley::cli {
namespace {

struct Entry {
  Config config;  // resolved
  fs::path folder;
};

Names chosen_methods(const Names& asked, const Methods& methods) {
  const Names known = options::names_in(methods);
  Names chosen;
  for (const auto part : fmt::to_string(fmt::join(asked, ",")) | std::views::split(',')) {
    const std::string word(part.begin(), part.end());
    if (word.empty()) continue;
    const std::string name = lower_case(word);
    if (std::ranges::find(known, name) == known.end()) {
      throw InputError("--methods: there is no method \"{}\"; {}", word, suggest(word, known));
    }
    if (std::ranges::find(chosen, name) == chosen.end()) chosen.push_back(name);
  }
  return chosen;
}

// A folder from an earlier, interrupted comparison is taken up again, but only if it is this very run.
void require_usable(const Entry& entry, const Methods& methods) {
  if (!RunFolder::holds_run(entry.folder)) return RunFolder::require_free(entry.folder);
  if (resolved_toml(load_config(entry.folder / "config.toml", {}, methods)) != resolved_toml(entry.config)) {
    throw InputError("{} holds a run with other settings. Choose another --out", entry.folder.string());
  }
}

// Gives every config the value of the first that has one.
template <class T>
void share_setting(std::vector<Config>& configs, const Option<T>& option) {
  const auto first = std::ranges::find_if(configs, [&](const Config& config) { return config.given(option); });
  if (first == configs.end()) return;
  for (Config& config : configs) config.set_default(option, (*first)[option]);
}

// Every run is checked before the first one starts.
std::vector<Entry> plan(const Arguments& arguments, const Methods& methods) {
  std::vector<Config> configs;
  for (const std::string& name : chosen_methods(arguments.all("--methods"), methods)) {
    Names assignments = arguments.all("--set");
    assignments.push_back(options::kMethod.key + '=' + name);
    configs.push_back(load_config(arguments.text("CONFIG"), assignments, methods));
  }
  // Some defaults of the split follow the method, and the splits must not differ.
  share_setting(configs, options::kValidationFraction);
  for (Config& config : configs) {
    config = prepare(std::move(config), methods).config();
    share_setting(configs, options::kMinSamples);
  }
  if (configs.empty()) throw InputError("--methods names no method");
  std::vector<Entry> entries;
  for (int offset = 0; offset < arguments.number("--seeds").value_or(1); ++offset) {
    for (Config config : configs) {
      config.set(options::kSeed, config[options::kSeed] + offset);
      fs::path folder = fs::path(arguments.text("--out")) /
                        fmt::format("{}-seed{}", config[options::kMethod], config[options::kSeed]);
      entries.push_back({std::move(config), std::move(folder)});
      require_usable(entries.back(), methods);
    }
  }
  return entries;
}

Json complete(const Entry& entry, const Methods& methods, const Arguments& arguments) {
  if (RunFolder::holds_run(entry.folder)) {
    const RunFolder folder = RunFolder::open(entry.folder);
    return run_on_terminal(folder.load_experiment(methods, std::nullopt), folder, arguments);
  }
  const Experiment experiment = prepare(entry.config, methods);
  return run_on_terminal(experiment, RunFolder::create(entry.folder, experiment), arguments);
}

void compare_command(const Arguments& arguments, const Methods& methods) {
  if (RunFolder::holds_run(arguments.text("--out"))) RunFolder::require_free(arguments.text("--out"));
  const std::vector<Entry> entries = plan(arguments, methods);
  std::vector<Json> summaries;
  for (const Entry& entry : entries) {
    StatusLine().print(fmt::format("Run {} of {}: {}", summaries.size() + 1, entries.size(), entry.folder.string()));
    summaries.push_back(complete(entry, methods, arguments));
  }
  fmt::print("{}Run folders: {}\n", describe_comparison(summaries),
             printable(fs::absolute(arguments.text("--out")).string()));
}

}  // namespace

Commands compare_commands() {
  return {
      {"compare",
       "Run several methods on identical splits",
       {config_flag(),
        set_flag(),
        {.name = "--methods", .help = "Such as fedre,local", .value = "A,B", .required = true, .repeated = true},
        {.name = "--seeds", .help = "How many seeds, counting from the config's", .value = "N", .range = {{1, 1000}}},
        {.name = "--out", .help = "The folder for the runs", .value = "DIR", .required = true},
        workers_flag(),
        device_flag()},
       compare_command}};
}

}  // namespace medley::cli
