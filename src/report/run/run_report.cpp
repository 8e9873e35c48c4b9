#include "report/run/run_report.h"

#include "core/versioned.h"
#include "records/publish.h"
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
    for (const auto section : {learning_section, clients_section, classes_section, measures_section, scenario_section,
                               server_section, privacy_section, training_section, details_section}) {
      page.sections.push_back(section(run));
    }
  } catch (const Json::exception& error) {
    throw InputError("the audit in {} is damaged: {}", folder.string(), error.what());
  }
  publish(folder / kReportFile, page.text());
}

}  // namespace medley
