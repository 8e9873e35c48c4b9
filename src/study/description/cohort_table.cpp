#include "study/description/cohort_table.h"

#include <cmath>
#include <numeric>
#include <set>

#include "core/text.h"
#include "data/tables/spellings.h"
#include "federation/plan/experiment.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "formats/tables/dates.h"
#include "medley/results.h"
#include "privacy/options.h"
#include "privacy/protection.h"
#include "privacy/requirements.h"
#include "records/publish.h"
#include "report/html.h"
#include "report/table_formats.h"
#include "report/wording.h"
#include "study/description/noisy_sums.h"
#include "study/description/outliers.h"

namespace medley::description {
namespace {

constexpr const char* kHidden = "hidden";

std::string count_text(const Count& count) {
  if (count.is_exact()) return std::to_string(count.low);
  return count.low == 0 ? kHidden : fmt::format("{} to {}", count.low, count.high);
}

std::string with_share(const Count& count, const Count& rows) {
  if (count.low == 0 || !rows.is_exact()) return count_text(count);
  const auto percent = [&](int64_t part) { return 100 * static_cast<double>(part) / static_cast<double>(rows.low); };
  if (count.is_exact()) return fmt::format("{} ({:.1f}%)", count.low, percent(count.low));
  const std::string low = fmt::format("{:.0f}", percent(count.low));
  const std::string high = fmt::format("{:.0f}", percent(count.high));
  return fmt::format("{} ({}%)", count_text(count), low == high ? low : low + " to " + high);
}

std::string moments_text(const Moments& moments, bool date) {
  if (date) return fmt::format("{} ({:.0f} days)", iso_date(std::round(moments.mean)), moments.deviation);
  if (moments.deviation == 0) return fmt::format("{:.10g} (0)", moments.mean);
  const int decimals = std::max(0, moments.decimals());
  const double mean = std::abs(moments.mean) < std::pow(10, -decimals) / 2 ? 0 : moments.mean;
  return fmt::format("{0:.{2}f} ({1:.{2}f})", mean, moments.deviation, decimals);
}

std::string moments_cell(const Summary::OfVariable& shown, bool date) {
  using Shortfall = Summary::OfVariable::Shortfall;
  if (!shown.moments) return shown.cells.front().high == 0 ? "" : kHidden;
  return fmt::format("{}{}{}", shown.shortfall == Shortfall::kNone ? "" : "about ", moments_text(*shown.moments, date),
                     shown.shortfall == Shortfall::kSitesLeftOut ? " *" : "");
}

Table table_of(const CohortTable& cohort, size_t most_sites) {
  const Contents& contents = cohort.contents;
  const std::vector<Summary>& sites = cohort.sites;
  std::vector<Summary> columns{cohort.overall()};
  if (sites.size() > 1)
    columns.insert(columns.end(), sites.begin(),
                   sites.begin() + static_cast<int64_t>(std::min(sites.size(), most_sites)));
  Names headings{"variable", "statistic"};
  for (const Summary& column : columns) headings.push_back('>' + column.name);
  Table table(headings);
  const auto add = [&](const std::string& variable, const std::string& statistic, const auto& cell_of) {
    Names cells{variable, statistic};
    for (const Summary& column : columns) cells.push_back(cell_of(column));
    table.add(cells);
  };
  if (!cohort.noise)
    add("rows", "read", [](const Summary& column) {
      return count_text(std::reduce(column.removed.begin(), column.removed.end(), column.rows));
    });
  for (size_t i = 0; i < contents.filters.size(); ++i)
    add("rows", "removed: " + contents.filters[i],
        [&](const Summary& column) { return count_text(column.removed[i]); });
  add("rows", "n", [](const Summary& column) { return count_text(column.rows); });
  for (size_t i = 0; i < contents.variables.size(); ++i) {
    const Variable& variable = contents.variables[i];
    const std::string name = variable.unit.empty() || variable.name.ends_with(variable.unit + ')')
                                 ? variable.name
                                 : fmt::format("{} ({})", variable.name, variable.unit);
    const auto add_cell = [&](const std::string& statistic, size_t cell) {
      add(name, statistic,
          [&](const Summary& column) { return with_share(column.variables[i].cells[cell], column.rows); });
    };
    if (variable.amount)
      add(name, "mean (SD)", [&](const Summary& column) { return moments_cell(column.variables[i], variable.date); });
    for (size_t level = 0; level < variable.levels.size(); ++level) add_cell(variable.levels[level], level);
    const std::vector<Count>& overall = columns.front().variables[i].cells;
    if (!variable.amount && overall[variable.levels.size()].low > 0)
      add_cell(variable.levels.empty() ? "(any value)" : "(other)", variable.levels.size());
    if (overall.back().high > 0) add_cell("(missing)", overall.size() - 1);
  }
  return table;
}

Names warnings_of(const CohortTable& table) {
  Names warnings = table.caveats;
  if (!table.noise) std::ranges::copy(outlying_sites(table.contents, table.sites), std::back_inserter(warnings));
  return warnings;
}

using NamedRows = std::vector<std::pair<std::string, Rows>>;

void add_with_noise(const Corpus& corpus, const NamedRows& clients, Config config, CohortTable& table) {
  const auto count = static_cast<int>(clients.size());
  privacy::resolve_masks(config, count);
  const NoisySums noisy(table.contents, config, privacy::sharers_in(config));
  Arrays total;
  int client = 0;
  for (const auto& [name, rows] : clients) {
    const Arrays part = noisy.of(corpus, rows, {config, Stream(config[options::kSeed], client++, 0, "describe")});
    config[options::kSecureSum] ? add_survey(total, part) : noisy.add_to(table, name, part, 1);
  }
  if (!total.empty()) noisy.add_to(table, "", total, count);
}

NamedRows clients_of(const Corpus& corpus) {
  NamedRows clients;
  for (const Share& share : corpus.shares) {
    const size_t client = clients.size();
    Rows& rows =
        clients.emplace_back(corpus.client_names.empty() ? std::to_string(client) : corpus.client_names[client], Rows())
            .second;
    for (const Rows* side : {&share.train, &share.validation, &share.test})
      rows.insert(rows.end(), side->begin(), side->end());
  }
  if (!clients.empty()) return clients;
  Rows all(corpus.data->size());
  std::iota(all.begin(), all.end(), 0);
  return {{"", all}};
}

}  // namespace

CohortTable CohortTable::of(const Corpus& corpus, const Config& config) {
  const Preparation& preparation = *corpus.preparation;
  const int64_t least = config[options::kLeastCell];
  Reading reading = preparation.reading;
  if (protects_patients(config)) {
    require_dictionary(config);
    privacy::require_fit_data(config, corpus);
  } else {
    reading.dictionary = preparation.drafted;
  }
  reading.classes = corpus.data->class_names;
  while (std::ssize(reading.classes) < corpus.data->classes)
    reading.classes.push_back(std::to_string(reading.classes.size()));
  CohortTable table{.contents = Contents::of(reading)};
  const auto add = [&](const std::string& name, const Rows& rows, const std::optional<std::string>& key) {
    table.sites.push_back(
        Summary::of(table.contents, table.contents.sums(corpus, rows, removed_from(preparation, key)), least));
    table.sites.back().name = name;
  };
  const NamedRows clients = clients_of(corpus);
  if (protects_patients(config)) {
    add_with_noise(corpus, clients, config, table);
    return table;
  }
  if (corpus.shares.empty()) {
    add("", clients.front().second, std::nullopt);
    return table;
  }
  const Spellings spellings(reading);
  std::set<std::string> emptied;  // The filters have left no row of these.
  for (const Removal& removal : preparation.removals) {
    for (const auto& [key, rows] : removal.by_client) emptied.insert(key);
  }
  for (const auto& [name, rows] : clients) {
    add(name, rows, spellings.label_key(name));
    emptied.erase(spellings.label_key(name));
  }
  for (const std::string& key : emptied) add(key.empty() ? "(no site)" : key, {}, key);
  return table;
}

std::string CohortTable::text() const {
  constexpr size_t kMostSites = 6;
  std::string text = table_of(*this, kMostSites).text();
  if (sites.size() > kMostSites)
    text += fmt::format("{} has {} more sites.\n", kCohortTableFile,
                        with_commas(std::ssize(sites) - static_cast<int64_t>(kMostSites)));
  if (noise) text += noise->note + '\n';
  for (const std::string& warning : warnings_of(*this)) text += fmt::format("Warning: {}\n", printable(warning));
  return text;
}

void CohortTable::write(const fs::path& folder, const std::string& subject) const {
  using namespace report;
  constexpr size_t kMostSites = 40;
  write_atomically(folder / kCohortTableFile, as_csv(table_of(*this, sites.size())));
  const Names warnings = warnings_of(*this);
  Verdict verdict{
      .tone = warnings.empty() ? Verdict::Tone::kNeutral : Verdict::Tone::kBad,
      .headline = fmt::format("The cohort has {} rows.", (noise ? "about " : "") + count_text(overall().rows)),
      .reasons = warnings};
  if (!warnings.empty())
    verdict.headline +=
        fmt::format(" {} to be looked into.",
                    warnings.size() == 1 ? "One thing is" : fmt::format("{} things are", warnings.size()));
  if (noise) verdict.reasons.push_back(noise->note);
  if (warnings.empty() && sites.size() > 1 && !noise)
    verdict.reasons.emplace_back("No site's values suggest another unit or coding.");
  std::string caption =
      "Percentages are of all of a column's rows, the missing ones included. A small count is given as a range, and so "
      "is "
      "one other of the same variable, so that subtraction does not recover it. The overall column adds up what the "
      "sites "
      "show. So a mean marked \"about\" may be off in its last digit, and one with a star leaves out the sites that "
      "hide their own.";
  if (noise) caption = "Percentages are of all of a column's rows, the missing ones included.";
  if (sites.size() > kMostSites) caption += fmt::format(" The first {} sites are shown here.", kMostSites);
  const Html table = card("Cohort characteristics", as_html(table_of(*this, kMostSites)), caption) +
                     html("<p>{}</p>", link_to(kCohortTableFile, "This table as CSV"));
  publish(folder / kReportFile,
          Page{.title = "Table 1", .subject = subject, .verdict = verdict, .sections = {{"Table 1", table}}}.text());
}

}  // namespace medley::description
