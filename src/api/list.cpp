#include "api/call.h"
#include "core/text.h"
#include "federation/plan/options.h"
#include "medley/tools.h"
#include "report/table.h"

namespace medley {
namespace {

void list_methods(const Methods& methods, std::FILE* out) {
  Table table({"method", "what it does"});
  for (const Method& method : methods) table.add({method.name, method.summary});
  fmt::print(out, "{}", table.text());
}

// The architectures that were made for one kind of data, with their sizes on typical samples.
void list_architectures(std::FILE* out, const char* title, Modality modality, const std::vector<Shape>& inputs,
                        int64_t vocabulary = 0) {
  Names header{title};
  for (const Shape& input : inputs) header.push_back(fmt::format(">{}", fmt::join(input, "×")));
  header.emplace_back("layers");
  Table table(header);
  for (const Architecture& architecture : architectures()) {
    if (architecture.modality != modality) continue;
    Names row{architecture.name};
    for (const Shape& input : inputs) {
      try {
        const NetworkSpec task{.input = input, .classes = 10, .features = 0, .vocabulary = vocabulary};
        row.push_back(with_commas(build_network(architecture, task).parameter_count()));
      } catch (const InputError&) {
        row.emplace_back("does not fit");
      }
    }
    row.push_back(architecture.summary);
    table.add(row);
  }
  fmt::print(out, "{}\n", table.text());
}

void list_models(const Methods& /*methods*/, std::FILE* out) {
  constexpr int64_t kVocabulary = 32'000;
  list_architectures(out, "for images", Modality::kImage, {{1, 28, 28}, {3, 32, 32}});
  list_architectures(out, "for tables", Modality::kTable, {Shape{20}});
  list_architectures(out, "for sensors", Modality::kSensor, {{9, 1, 128}});
  list_architectures(out, "for text", Modality::kText, {Shape{200}}, kVocabulary);
  Table sets({"group", "also called", "members"});
  for (const Group& group : groups()) {
    const std::string heads = group.heads.empty() ? "" : fmt::format("; with model.heads = {}", group.heads);
    sets.add({group.name, fmt::to_string(fmt::join(group.aliases, ", ")),
              fmt::format("{}{}", fmt::join(group.members, ", "), heads)});
  }
  fmt::print(out,
             "The numbers are parameters for that input, with a head for ten classes on the network's own features.\n"
             "Text has a vocabulary of {}.\n\n{}",
             with_commas(kVocabulary), sets.text());
}

void list_presets(const Methods& /*methods*/, std::FILE* out) {
  for (const Preset& preset : presets())
    fmt::print(out, "# preset = \"{}\": {}\n{}\n", preset.name, preset.summary, preset.toml);
}

// This is docs/config.md.
void list_options(const Methods& methods, std::FILE* out) {
  fmt::print(
      out,
      "# Config reference\n\n"
      "This page is the output of `medley list options`; `./dev format` rewrites it from the declarations.\n\n"
      "A config is a TOML file. Only `data.path` is required, and a relative path starts from the config's folder. A\n"
      "key takes the first value found in: `--set KEY=VALUE`, the file, the preset, the method's own defaults, this\n"
      "page. Names may be in any letter case. Each method reads only its own table, so one file can serve a "
      "comparison.\n");
  std::optional<std::string> table;
  for (const Declaration& option : all_options(methods)) {
    const size_t dot = option.key.rfind('.');
    const std::string own = dot == std::string::npos ? "Top level" : '[' + option.key.substr(0, dot) + ']';
    if (table != own) fmt::print(out, "\n## {}\n\n| Key | Default | Accepts | Meaning |\n|---|---|---|---|\n", own);
    table = own;
    fmt::print(out, "| `{}` | {} | {} | {} |\n", option.key,
               option.has_default ? '`' + to_toml(option.fallback) + '`' : "", option.accepts(), option.help);
  }
}

}  // namespace

void list(const std::string& what, std::FILE* out, const RunOptions& options) {
  const Names names{"methods", "models", "presets", "options"};
  constexpr std::array kListings{list_methods, list_models, list_presets, list_options};
  const auto found = std::ranges::find(names, what);
  if (found == names.end()) throw InputError("cannot list \"{}\"; {}", what, suggest(what, names));
  kListings[found - names.begin()](ApiCall(options).methods(), out);
}

Names method_names(const RunOptions& options) { return options::names_in(ApiCall(options).methods()); }

Names config_keys(const RunOptions& options) {
  Names keys;
  for (const Declaration& option : all_options(ApiCall(options).methods())) keys.push_back(option.key);
  return keys;
}

}  // namespace medley
