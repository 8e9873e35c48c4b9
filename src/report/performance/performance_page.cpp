#include "report/performance/performance_page.h"

#include <map>

#include "core/text.h"
#include "records/performance.h"
#include "records/publish.h"
#include "report/measures.h"
#include "report/performance/exhibits.h"
#include "report/table_formats.h"
#include "report/wording.h"

namespace medley {
namespace report {
namespace {

Html published_card(const Exhibit& exhibit, const fs::path& folder) {
  Html links;
  const auto save = [&](const char* ending, const std::string& contents) {
    const std::string file = exhibit.name + ending;
    publish(folder / kPerformanceFolder / file, contents);
    links += html(" {}", link_to(fmt::format("{}/{}", kPerformanceFolder, file), file));
  };
  if (!exhibit.figure.empty()) save(".svg", exhibit.figure.markup + '\n');
  save(".csv", as_csv(exhibit.numbers));
  Html table = exhibit.shown ? as_html(*exhibit.shown) : Html();
  if (exhibit.wide && exhibit.shown && exhibit.shown->rows().size() > (exhibit.figure.empty() ? 30 : 12))
    table = folded("As a table", table);
  return html("<figure><h3>{}</h3>{}{}<figcaption>{}{}</figcaption></figure>\n", exhibit.title, exhibit.figure, table,
              exhibit.caption, links);
}

Html published_cards(const Exhibits& exhibits, const fs::path& folder) {
  Html narrow;
  Html wide;
  for (const Exhibit& exhibit : exhibits) (exhibit.wide ? wide : narrow) += published_card(exhibit, folder);
  return side_by_side(narrow) + wide;
}

}  // namespace

std::vector<Section> publish_exhibits(const fs::path& folder, const std::optional<Performance>& performance,
                                      const std::optional<Coefficients>& coefficients) {
  std::vector<Section> sections;
  if (performance) {
    Exhibits exhibits = measure_exhibits(*performance);
    std::ranges::move(curve_exhibits(*performance), std::back_inserter(exhibits));
    Html notes;
    for (const std::string& note : performance->notes) notes += html("<li>{}</li>", note);
    sections.push_back({"Performance", published_cards(exhibits, folder) +
                                           card("How these figures were made", html("<ul>{}</ul>", notes))});
  }
  if (coefficients) sections.push_back({"Coefficients", published_cards(coefficient_exhibits(*coefficients), folder)});
  return sections;
}

Names chief_findings(const Performance& performance) {
  const auto is_overall = [](const PerformanceRow& row) { return row.scope == PerformanceRow::kAll; };
  if (std::ranges::count_if(performance.rows, is_overall) != 1) return performance.caveats;
  const PerformanceRow& row = *std::ranges::find_if(performance.rows, is_overall);
  const std::map<std::string, Interval> measures(row.measures.begin(), row.measures.end());
  const auto listed = [&](std::initializer_list<const char*> names) {
    Names parts;
    for (const char* name : names) {
      if (measures.contains(name))
        parts.push_back(fmt::format("{} {}", words_for_measure(name), in_words(measures.at(name))));
    }
    return list_of(parts);
  };
  Names sentences;
  if (const std::string chief = listed({"accuracy", "auc", "c_index", "rmse", "r2", "calibration_slope"});
      !chief.empty()) {
    sentences.push_back(fmt::format("For \"{}\", in {}{}: {}.", row.output, count_of(row.samples, "test sample"),
                                    row.events ? " with " + count_of(*row.events, "event") : "", chief));
  }
  if (measures.contains("threshold"))
    sentences.push_back(fmt::format("At a threshold of {:.3f}: {}.", measures.at("threshold").value,
                                    listed({"sensitivity", "specificity"})));
  std::ranges::copy(performance.caveats, std::back_inserter(sentences));
  return sentences;
}

}  // namespace report

void write_evaluation(const ModelEvaluation& evaluation, const fs::path& folder, const std::string& subject) {
  write_atomically(folder / "evaluation.json", evaluation.json());
  if (!evaluation.performance) return;
  write_performance(*evaluation.performance, folder);
  write_performance_page(folder, subject);
}

void write_performance_page(const fs::path& folder, const std::string& subject) {
  const std::optional<Performance> performance = find_performance(folder);
  Names findings = performance ? report::chief_findings(*performance) : Names();
  const std::string headline = findings.empty() ? report::capitalised(subject) : findings.front();
  if (!findings.empty()) findings.erase(findings.begin());
  const report::Page page{.title = subject,
                          .subject = subject,
                          .verdict = {.headline = headline, .reasons = findings},
                          .sections = report::publish_exhibits(folder, performance, find_coefficients(folder))};
  report::publish(folder / kReportFile, page.text());
}

}  // namespace medley
