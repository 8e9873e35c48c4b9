#include "report/comparison/comparison_report.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "records/publish.h"
#include "report/comparison/comparison_sections.h"
#include "report/comparison/comparison_tables.h"
#include "report/comparison/comparison_verdict.h"
#include "report/comparison/curve_files.h"
#include "report/comparison/paper_table.h"
#include "report/run/run_report.h"
#include "report/table_formats.h"
#include "report/wording.h"

namespace medley::report {
namespace {

constexpr std::array kTables{std::pair("results.csv", "csv"), std::pair("results.md", "markdown"),
                             std::pair("results.tex", "latex"), std::pair("table.tex", "paper")};
constexpr const char* kClientsTable = "clients.csv";

// Those that need attention come first.
Section runs_section(const Comparison& comparison) {
  constexpr size_t kMostListed = 200;
  constexpr std::array kStates{"waiting", "started", "failed", "finished"};
  std::vector<RunState> runs = comparison.runs;
  std::ranges::stable_partition(runs, [](const RunState& run) { return run.kind == RunState::Kind::kFailed; });
  runs.resize(std::min(runs.size(), kMostListed));
  Html rows;
  for (const RunState& run : runs) {
    const std::string& name = run.listed.folder;
    const bool linked = run.kind == RunState::Kind::kStarted || fs::exists(comparison.folder / name / kReportFile);
    rows += html("<tr><td>{}<td>{}<td>{}\n", linked ? link_to(name + '/' + kReportFile, name) : html("{}", name),
                 kStates.at(static_cast<size_t>(run.kind)), run.detail);
  }
  Html files = link_to(kClientsTable, kClientsTable);
  for (const auto& [file, format] : kTables) files += html(" · {}", link_to(file, file));
  const std::string title = runs.size() < comparison.runs.size()
                                ? fmt::format("{} of the {} runs", runs.size(), comparison.runs.size())
                                : "Each run, with a report of its own";
  const Html list = html(R"(<div class="scroll"><table>{}</table></div>)", rows);
  const bool all_well = comparison.count(RunState::Kind::kFinished) == std::ssize(comparison.runs);
  return {"Runs", (all_well ? folded(title, list) : card(title, list)) +
                      html(R"(<p class="note">The tables are beside this page: {}</p>)", files)};
}

std::string subject_of(const Comparison& comparison) {
  const Group& first = comparison.groups.front();
  std::string text = count_of(std::ssize(comparison.methods()), "method");
  if (!comparison.data_name.empty()) text += " on " + comparison.data_name;
  if (comparison.groups.size() > 1) {
    text += " · " + count_of(std::ssize(comparison.groups), "setting");
  } else if (!first.info.clients.empty()) {
    text += " · " + count_of(std::ssize(first.info.clients), "client");
  }
  return text + " · " + count_of(first.arms.front().planned, "seed");
}

Page page_of(const Comparison& comparison) {
  Page page{.title = subject_of(comparison),
            .subject = subject_of(comparison),
            .finished = comparison.ended(),
            .verdict = comparison_verdict(comparison),
            .sections = comparison_sections(comparison)};
  page.sections.push_back(runs_section(comparison));
  return page;
}

}  // namespace

Comparison write_comparison_report(const fs::path& folder, const Basis& basis) {
  OutputFile turn(folder / ".report.lock", OutputFile::Mode::kAppend);
  while (!turn.try_lock()) {
    check_stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  Comparison comparison = read_comparison(folder, basis);
  for (const auto& [file, format] : kTables) publish(folder / file, results_as(comparison, format));
  publish(folder / kClientsTable, as_csv(clients_data(comparison)));
  publish(folder / "table.csv", as_csv(paper_data(comparison)));
  publish(folder / "table.md", fmt::format("{}\n{}\n", as_markdown(paper_table(comparison)),
                                           markdown_text(printable(paper_caption(comparison)))));
  write_curves(comparison);
  publish(folder / kReportFile, page_of(comparison).text());
  return comparison;
}

}  // namespace medley::report
