#include "report/run_files.h"

#include <sstream>

#include "core/text.h"
#include "core/toml.h"
#include "report/measures.h"
#include "report/wording.h"

namespace medley::report {
namespace {

constexpr int kNewestFormat = 1;
constexpr int64_t kMaxConfigBytes = int64_t{1} << 20U;

void flatten(const toml::table& table, const std::string& prefix, std::map<std::string, std::string>& settings) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + std::string(name.str());
    if (const toml::table* inner = node.as_table()) {
      flatten(*inner, key + '.', settings);
    } else if (const auto* text = node.as_string()) {
      settings[key] = text->get();
    } else if (const auto* number = node.as_floating_point()) {
      settings[key] = fmt::to_string(number->get());
    } else {
      settings[key] = (std::ostringstream() << toml::node_view(node)).str();
    }
  }
}

Roster roster_in(const Json& origin) {
  Roster roster{.classes = origin.value("classes", int64_t{0}),
                .class_names = origin.value("class_names", std::vector<std::string>())};
  if (!origin.contains("clients")) return roster;
  for (const Json& client : origin.at("clients")) {
    roster.members.push_back({.name = client.value("name", ""),
                              .model = client.value("model", ""),
                              .class_counts = client.value("class_counts", ClassCounts())});
  }
  return roster;
}

}  // namespace

std::string RunFiles::setting(const std::string& key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

std::string RunFiles::data_name() const {
  const fs::path path = setting("data.path");
  return (path.has_filename() ? path : path.parent_path()).filename();
}

std::vector<std::string> RunFiles::leaks() const {
  std::vector<std::string> sentences;
  for (const Json& leak : origin.value("leaks", Json::array())) {
    if (leak.is_string()) sentences.push_back(capitalised(leak) + '.');
  }
  return sentences;
}

Confusion RunFiles::confusion() const {
  Confusion counts;
  if (!summary.contains("confusion")) return counts;
  for (const Json& cell : summary.at("confusion")) counts[{cell.at(0), cell.at(1)}] += cell.at(2).get<int64_t>();
  return counts;
}

std::vector<Bin> RunFiles::reliability() const {
  std::vector<Bin> bins;
  if (!summary.contains("reliability")) return bins;
  for (const Json& bin : summary.at("reliability")) {
    bins.push_back({.confidence = number_at(bin, "confidence").value_or(0),
                    .accuracy = number_at(bin, "accuracy").value_or(0),
                    .samples = number_at(bin, "samples").value_or(0)});
  }
  return bins;
}

bool holds_run(const fs::path& folder) { return fs::exists(folder / "config.toml") && fs::exists(folder / "run.json"); }

RunFiles read_run(const fs::path& folder) {
  RunFiles run{.folder = folder, .config = decode_text(read_file(folder / "config.toml", kMaxConfigBytes))};
  flatten(parse_toml(run.config, folder / "config.toml"), "", run.settings);
  for (const char* key : {"rounds", "method.name"}) {
    if (!run.settings.contains(key))
      throw InputError("{} is damaged: it lacks {}", (folder / "config.toml").string(), key);
  }
  read_versioned(folder / "run.json", kNewestFormat, [&](const Json& origin) {
    run.roster = roster_in(origin);
    for (const auto& [key, value] : origin.items()) {
      if (key != "clients" && key != "class_names") run.origin[key] = value;
    }
  });
  run.history = read_history(folder / "metrics.jsonl");
  if (!fs::exists(folder / "summary.json")) return run;
  read_versioned(folder / "summary.json", kNewestFormat, [&](const Json& summary) {
    // A run that is taken further keeps the summary of its earlier end until it ends again.
    const int64_t rounds = summary.at("rounds");
    if (rounds != run.history.rounds) return;
    if (std::to_string(rounds) != run.setting("rounds") && !summary.value("stopped_early", false)) return;
    run.summary = summary;
    // Earlier releases did not write down that it was the second of two.
    if (!summary.contains("positive_class") && run.roster.class_names.size() == 2)
      run.summary["positive_class"] = run.roster.class_names.back();
    if (!run.roster.members.empty()) return;
    for (const Json& client : summary.at("clients")) {
      run.roster.members.push_back({.name = client.value("name", ""), .model = client.value("model", "")});
    }
  });
  return run;
}

}  // namespace medley::report
