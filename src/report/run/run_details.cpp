// The sections about how a run went, and how to repeat it.
#include <cmath>
#include <fstream>
#include <set>

#include "core/text.h"
#include "report/curves.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

Named<Figure> losses_in(const RoundMetrics& line) { return line.losses; }

Named<Figure> numbers_logged_in(const RoundMetrics& line) {
  Named<Figure> numbers;
  for (const auto& [name, array] : line.server) numbers.emplace_back(name, line.logged(name));
  return numbers;
}

// A chart for each figure, since their scales differ.
Html curve_cards(const std::vector<LoggedRound>& played, Named<Figure> (*figures_in)(const RoundMetrics&),
                 const std::string& prefix, int colour) {
  constexpr size_t kMostCurves = 9;
  std::set<std::string> names;
  for (const LoggedRound& logged : played) {
    for (const auto& [name, value] : figures_in(logged.line)) {
      if (value && names.size() < kMostCurves) names.insert(name);
    }
  }
  Html cards;
  for (const std::string& name : names) {
    const auto figure = [&](const RoundMetrics& line) { return value_of(figures_in(line), name); };
    const Series curve{.colour = colour, .points = by_round(played, figure)};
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
  const std::vector<LoggedRound>& played = run.history.played;
  return {"Training",
          warnings_card(run.folder / "run.log") + side_by_side(curve_cards(played, losses_in, "Loss: ", 0) +
                                                               curve_cards(played, numbers_logged_in, "Server: ", 1))};
}

Section details_section(const RunFiles& run) {
  const History& history = run.history;
  Html facts;
  const auto add = [&](const char* name, const std::string& text) { facts += html("<dt>{}<dd>{}", name, text); };
  add("data", run.setting("data.path"));
  add("time", fmt::format("{} for {}", human_duration(history.seconds), count_of(history.rounds, "round")));
  add("traffic", fmt::format("{} up and {} down", human_bytes(std::llround(history.bytes_up)),
                             human_bytes(std::llround(history.bytes_down))));
  add("release", run.info.release);
  const RunSummary& summary = run.summary;
  for (const auto& [name, text] : {std::pair("executor", summary.executor),
                                   {"device", summary.device},
                                   {"isa", summary.isa},
                                   {"digest", summary.digest}}) {
    if (!text.empty()) add(name, text);
  }
  return {"Details",
          card("This run", html("<dl>{}</dl>", facts)) + folded("config.toml", html("<pre>{}</pre>", run.config))};
}

}  // namespace medley::report
