// The sections about how a run went, and how to repeat it.
#include <cmath>
#include <fstream>
#include <set>

#include "core/text.h"
#include "report/curves.h"
#include "report/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

// A chart for each number under a key of the lines, since their scales differ.
Html curve_cards(const std::vector<Moment>& played, const std::string& key, const std::string& prefix, int colour) {
  constexpr size_t kMostCurves = 9;
  std::set<std::string> names;
  for (const Moment& moment : played) {
    if (!moment.line.contains(key)) continue;
    for (const auto& [name, value] : moment.line.at(key).items()) {
      if (value.is_number() && names.size() < kMostCurves) names.insert(name);
    }
  }
  Html cards;
  for (const std::string& name : names) {
    const Series curve{.colour = colour, .points = by_round(played, fmt::format("{}/{}", key, name))};
    cards += card(prefix + name, draw(LineChart{.x_title = "round", .y = Scale::kNumbers, .series = {curve}}));
  }
  return cards;
}

Html warnings_card(const fs::path& log) {
  constexpr size_t kMostWarnings = 10;
  constexpr std::string_view kMark = "Z warning: ";
  std::set<std::string> seen;
  Html items;
  std::ifstream stream(log);
  for (std::string line; seen.size() < kMostWarnings && std::getline(stream, line);) {
    const size_t mark = line.find(kMark);
    if (mark != std::string::npos && seen.insert(line.erase(0, mark + kMark.size())).second) {
      items += html("<li>{}</li>", line);
    }
  }
  if (items.empty()) return {};
  return card("Warnings", html("<ul>{}</ul>", items), seen.size() == kMostWarnings ? "run.log may have more." : "");
}

}  // namespace

Section training_section(const RunFiles& run) {
  const std::vector<Moment>& played = run.history.played;
  return {"Training",
          warnings_card(run.folder / "run.log") +
              side_by_side(curve_cards(played, "losses", "Loss: ", 0) + curve_cards(played, "server", "Server: ", 1))};
}

Section details_section(const RunFiles& run) {
  const History& history = run.history;
  Html facts;
  const auto add = [&](const char* name, const std::string& text) { facts += html("<dt>{}<dd>{}", name, text); };
  add("data", run.setting("data.path"));
  add("time", fmt::format("{} for {}", human_duration(history.seconds), count_of(history.rounds, "round")));
  add("traffic", fmt::format("{} up and {} down", human_bytes(std::llround(history.bytes_up)),
                             human_bytes(std::llround(history.bytes_down))));
  add("release", run.origin.value("medley", ""));
  for (const char* key : {"executor", "device", "isa", "digest"}) {
    if (run.summary.contains(key) && run.summary.at(key).is_string()) add(key, run.summary.at(key));
  }
  return {"Details",
          card("This run", html("<dl>{}</dl>", facts)) + folded("config.toml", html("<pre>{}</pre>", run.config))};
}

}  // namespace medley::report
