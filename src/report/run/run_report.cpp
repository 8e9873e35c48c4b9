#include "report/run/run_report.h"

#include "core/versioned.h"
#include "records/publish.h"
#include "report/performance/performance_page.h"
#include "report/run/other_tasks.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley {

void write_run_report(const fs::path& folder) {
  using namespace report;
  const RunFiles run = read_run(folder);
  const std::string what = fmt::format("{} on {}", run.setting("method.name"), run.data_name());
  Page page{.title = what, .subject = what, .finished = run.finished()};
  if (!run.info.clients.empty()) page.subject += " · " + count_of(std::ssize(run.info.clients), "client");
  page.subject += " · seed " + run.setting("seed");
  try {
    page.verdict = run_verdict(run);
    const auto add = [&](std::initializer_list<Section (*)(const RunFiles&)> sections) {
      for (const auto section : sections) page.sections.push_back(section(run));
    };
    const std::optional<Performance> performance = run.finished() ? find_performance(folder) : std::nullopt;
    const std::optional<Coefficients> coefficients = run.finished() ? find_coefficients(folder) : std::nullopt;
    page.sections = publish_exhibits(folder, performance, coefficients);
    if (performance) {
      const Names findings = chief_findings(*performance);
      page.verdict.reasons.insert(page.verdict.reasons.begin() + std::ssize(run.leaks()), findings.begin(),
                                  findings.end());
    }
    run.classifies() ? add({learning_section, clients_section, classes_section, measures_section})
                     : add({measures_by_round_section});
    add({scenario_section, server_section, privacy_section, training_section});
    if (performance) page.sections.push_back(checklist_section(run, *performance, coefficients.has_value()));
    add({details_section});
  } catch (const Json::exception& error) {
    throw InputError("the audit in {} is damaged: {}", folder.string(), error.what());
  }
  publish(folder / kReportFile, page.text());
}

}  // namespace medley
