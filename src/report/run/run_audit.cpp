#include "report/curves.h"
#include "report/pictures.h"
#include "report/run/audit_findings.h"
#include "report/run/privacy_text.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

Html picture_cards(const fs::path& folder) {
  constexpr int64_t kMostBytes = int64_t{16} << 20U;
  Html cards;
  for (const auto& [name, title] :
       {std::pair("representation.png", "From a raw representation"), std::pair("prototype.png", "From a prototype"),
        std::pair("entangled.png", "From an entangled representation")}) {
    if (!fs::exists(folder / name)) continue;
    cards += card(title, embedded_png(read_file(folder / name, kMostBytes), title),
                  "From the top: the true image, or the nearest of those that went in; Deep Image Prior; the decoder.");
  }
  return side_by_side(cards);
}

Html score_by_epsilon(const RunFiles& run, const std::string& covered) {
  LineChart chart{
      .x_title = "ε spent so far", .x = Scale::kNumbers, .y = run.classifies() ? Scale::kShares : Scale::kNumbers};
  std::vector<Point> points;
  std::string measure;
  for (const LoggedRound& logged : run.history.evaluated) {
    const SetScores& test = logged.line.scores.test;
    auto [name, score] = test.headline();
    if (!covered.empty())
      score = run.classifies() ? value_of(test.by_predictor, covered)
                               : value_of(value_of(test.measures_by_predictor, covered), name);
    const Figure epsilon = logged.line.logged("epsilon");
    if (!epsilon || !score) continue;
    measure = name;
    points.push_back({*epsilon, *score});
  }
  if (points.empty()) return {};
  chart.series.push_back({covered.empty() ? run.summary.method : covered, 0, points});
  return card(capitalised(measure) + " against ε", draw(chart),
              "The exact test score as the budget was spent, which only a simulation has. A run with a smaller budget "
              "would do better than this one did at that point.");
}

}  // namespace

Section privacy_section(const RunFiles& run) {
  Section section{.title = "Privacy"};
  if (const std::optional<PrivacySpent>& spent = run.summary.privacy) {
    section.body += html("<p>Uploads had noise, and no client has spent more than ε = {:.4g} at δ = {}{}.{}</p>",
                         spent->epsilon, spent->delta, spent->unit == "site" ? "" : " for any " + spent->unit,
                         spent->seeded ? " The noise followed from the seed, so it protects nothing." : "");
    if (!spent->scores.empty()) {
      section.body += html("<p>{}. Of the scores on this page, the guarantee covers only those.</p>",
                           capitalised(describe_noisy_scores(spent->predictor, spent->scores)));
    }
    section.body += score_by_epsilon(run, spent->predictor);
  }
  const fs::path folder = run.folder / "audit";
  if (!fs::exists(folder / "audit.json")) return section;
  read_versioned(folder / "audit.json", 1, [&](const Json& audit) {
    for (const Finding& finding : audit_findings(audit)) {
      Html body;
      for (const std::string& sentence : finding.sentences) body += html("<p>{}</p>", sentence);
      for (const Table& table : finding.tables) body += as_html(table);
      section.body += card(finding.title, body);
    }
  });
  if (const Html pictures = picture_cards(folder); !pictures.empty()) {
    section.body +=
        pictures + html("<p>These pictures hold real training images, so share this page as you would the data.</p>");
  }
  return section;
}

}  // namespace medley::report
