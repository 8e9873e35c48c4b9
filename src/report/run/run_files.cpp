#include "report/run/run_files.h"

#include <sstream>

#include "core/files.h"
#include "core/text.h"
#include "core/toml.h"
#include "records/results.h"
#include "report/wording.h"

namespace medley::report {
namespace {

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

}  // namespace

std::string RunFiles::setting(const std::string& key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

bool RunFiles::classifies() const {
  return history.evaluated.empty() || history.evaluated.back().line.scores.test.measures_by_predictor.empty();
}

std::string RunFiles::data_name() const {
  if (info.served) return "the sites' data";
  const fs::path path = setting("data.path");
  return (path.has_filename() ? path : path.parent_path()).filename();
}

std::vector<std::string> RunFiles::leaks() const {
  std::vector<std::string> sentences = info.leaks;
  for (std::string& leak : sentences) leak = capitalised(leak) + '.';
  return sentences;
}

Confusion RunFiles::confusion() const {
  Confusion counts;
  for (const auto& [truth, predicted, count] : summary.confusion) counts[{truth, predicted}] += count;
  return counts;
}

RunFiles read_run(const fs::path& folder) {
  RunFiles run{.folder = folder, .config = decode_text(read_file(folder / kConfigFile, kMaxConfigBytes))};
  flatten(parse_toml(run.config, folder / kConfigFile), "", run.settings);
  for (const char* key : {"rounds", "method.name"}) {
    if (!run.settings.contains(key))
      throw InputError("{} is damaged: it lacks {}", (folder / kConfigFile).string(), key);
  }
  run.info = read_run_info(folder);
  run.history = read_history(folder / kMetricsFile);
  // A run that is taken further keeps the summary of its earlier end until it ends again.
  std::optional<RunSummary> summary = find_summary(folder);
  if (!summary || summary->rounds != run.history.rounds) return run;
  if (std::to_string(summary->rounds) != run.setting("rounds") && !summary->stopped_early) return run;
  run.summary = std::move(*summary);
  if (!run.info.clients.empty()) return run;
  for (const ClientResult& client : run.summary.clients) run.info.clients.push_back({client.name, client.model});
  return run;
}

}  // namespace medley::report
