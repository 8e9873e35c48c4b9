#include "report/comparison/comparison_sections.h"

#include <algorithm>
#include <cmath>

#include "report/comparison/comparison_tables.h"
#include "report/comparison/paper_table.h"
#include "report/comparison/tuning.h"
#include "report/curves.h"
#include "report/wording.h"

namespace medley::report {
namespace {

// Several bands in a small chart hide its lines.
std::vector<Point> without_band(std::vector<Point> points) {
  for (Point& point : points) point.below = point.above = 0;
  return points;
}

// The figures of one group.
class Figures {
 public:
  Figures(const Group& group, const Basis& basis) : group_(group), basis_(basis) {
    for (const Arm* arm : group.contenders()) {
      if (!arm->trials.empty()) drawn_.push_back(arm);
    }
    // There are only so many colours. The baseline and the best of the rest get them.
    if (drawn_.size() <= kPalette) return;
    std::ranges::stable_sort(drawn_, std::greater(), [&](const Arm* arm) {
      return std::pair(arm->is_baseline(), basis.measure.gain(arm->score().value_or(Estimate()).mean));
    });
    drawn_.resize(kPalette);
    left_out_ = fmt::format(" The best {} rows of the table are drawn.", kPalette);
  }

  Html learning() const {
    LineChart rounds{.x_title = "round"};
    LineChart bytes{.x_title = "bytes sent so far, up and down", .x = Scale::kBytes};
    for (const Arm* arm : drawn_) {
      rounds.series.push_back({arm->label(), colour_of(arm), mean_curve(*arm, &Trial::by_round)});
      if (!arm->is_baseline()) {
        bytes.series.push_back({arm->label(), colour_of(arm), without_band(mean_curve(*arm, &Trial::by_bytes))});
      } else if (const std::optional last = arm->figure(basis_.measure)) {
        bytes.levels.push_back({"local, at its end", kInk, last->mean});
      }
    }
    const std::optional guess = group_.majority_guess();
    if (guess && std::string_view(basis_.measure.name) == kAccuracy.name) {
      rounds.levels.push_back({"majority guess", kGrey, guess->mean});
    }
    const std::string measure = capitalised(basis_.measure.words);
    return side_by_side(
        gains_card() +
        card(measure + " by round", draw(rounds),
             "The mean over seeds, as far as all ran. A band spans them." + left_out_) +
        card(measure + " against traffic", draw(bytes), "Further up and to the left is more for less."));
  }

  Html clients() const {
    Html cards;
    LineChart all{
        .x_title = "clients, from the least gain to the greatest", .x = Scale::kShares, .y = Scale::kDifferences};
    std::vector<std::pair<std::string, std::vector<Bar>>> arms;
    double reach = 0;  // One client's wide interval must not flatten every bar.
    for (const Arm* arm : drawn_) {
      if (group_.baseline() == nullptr || arm->is_baseline()) continue;
      std::vector<Bar> bars = gain_bars(*arm);
      if (bars.size() > kMostClients) {
        std::vector<double> gains(bars.size());
        std::ranges::transform(bars, gains.begin(), &Bar::value);
        all.series.push_back({arm->label(), colour_of(arm), in_order(gains)});
        std::ranges::stable_sort(bars, {}, &Bar::value);
        bars.erase(bars.begin() + kMostClients / 2, bars.end() - kMostClients / 2);
      }
      for (const Bar& bar : bars) reach = std::max(reach, 1.25 * std::abs(bar.value));
      arms.emplace_back(arm->label(), std::move(bars));
    }
    for (const auto& [label, bars] : arms) cards += card(label, draw(bars, {-reach, reach}));
    const Html note = html(
        R"(<p class="note">Each client's gain over training alone, in points of {} after the last round. A whisker is )"
        R"(the 95% interval over seeds, cut off at the edges, and a pale bar may be noise. )"
        R"(Unless the data came split by client, each seed )"
        R"(deals a client other samples.{}</p>)",
        basis_.measure.words,
        all.series.empty() ? "" : " The bars are those of the clients with the least and the greatest gains.");
    return (cards.empty() ? cards : note + side_by_side(cards)) +
           side_by_side(card("All clients", draw(all)) +
                        class_mix_card(group_.info, fmt::format(" This is the split of seed {}.", group_.info_seed)));
  }

  Html classes() const {
    Html cards;
    for (const Arm* arm : drawn_) cards += confusion_card(arm->label(), arm->confusion(), group_.info);
    return cards.empty() ? cards : html(R"(<div class="wide">{}</div>)", side_by_side(cards));
  }

  Html measures() const {
    std::vector<Measure> known;
    std::ranges::copy_if(kFurtherMeasures, std::back_inserter(known), [&](const Measure& measure) {
      return std::ranges::any_of(drawn_, [&](const Arm* arm) { return arm->figure(measure).has_value(); });
    });
    std::vector<std::string> headings{"method"};
    for (const Measure& measure : known) headings.push_back(fmt::format(">{} %", measure.words_for(basis_.positive)));
    Table table(headings);
    std::vector<Series> curves;
    for (const Arm* arm : drawn_) {
      std::vector<std::string> cells{arm->label()};
      for (const Measure& measure : known) cells.push_back(percent_cell(arm->figure(measure)));
      table.add(cells);
      curves.push_back({arm->label(), colour_of(arm), without_band(reliability_curve(arm->reliability()))});
    }
    return (known.empty() ? Html() : card("After the last round", as_html(table))) + calibration_card(curves);
  }

 private:
  static constexpr size_t kMostClients = 20;

  int colour_of(const Arm* arm) const {
    if (arm->is_baseline()) return kInk;
    return static_cast<int>(std::ranges::find(drawn_, arm) - drawn_.begin()) - (drawn_.front()->is_baseline() ? 1 : 0);
  }

  Bar gain_bar(std::string label, Estimate gap) const {
    gap.mean = basis_.measure.gain(gap.mean);
    return {.label = std::move(label),
            .value = gap.mean,
            .text = gap.trials > 1
                        ? fmt::format("{:+.1f} ({:+.1f} to {:+.1f})", 100 * gap.mean, 100 * gap.low(), 100 * gap.high())
                        : fmt::format("{:+.1f}", 100 * gap.mean),
            .colour = gap.mean >= 0 ? kGain : kLoss,
            .margin = gap.margin,
            .faint = !gap.clear()};
  }

  Html gains_card() const {
    std::vector<Bar> bars;
    for (const Arm* arm : drawn_) {
      if (const std::optional gap = group_.from_baseline(*arm)) bars.push_back(gain_bar(arm->label(), *gap));
    }
    if (bars.empty()) return {};
    return card(
        "Gain over training alone", html(R"(<div class="tall">{}</div>)", draw(bars)),
        fmt::format("In points of {}. A whisker is the 95% interval over seeds. Where it crosses zero, or there "
                    "is one seed only, the bar is pale: the difference may be noise.",
                    basis_.words()));
  }

  std::vector<Bar> gain_bars(const Arm& arm) const {
    std::vector<Bar> bars;
    for (const auto& [client, gap] : client_differences(arm, *group_.baseline())) {
      bars.push_back(gain_bar(group_.info.client_label(client), gap));
    }
    return bars;
  }

  const Group& group_;
  const Basis& basis_;
  std::vector<const Arm*> drawn_;
  std::string left_out_;
};

// A site's personal model also saw its rows without noise, so it says little of what ε costs.
Figure covered_score(const Basis& basis, const Trial& trial) {
  const RunSummary& run = trial.summary;
  if (!run.privacy || basis.words() != kAccuracy.words) return trial.score;
  const Figure covered = value_of(run.scores.test.by_predictor, run.privacy->predictor);
  return covered ? covered : trial.score;
}

// A line for each arm and each value of the other varied keys.
Html score_by_epsilon(const Comparison& comparison) {
  std::map<std::string, std::vector<Point>> lines;
  for (const Group& group : comparison.groups) {
    Varied others = group.shared;
    const std::string epsilon = value_of(others, "privacy.epsilon");
    if (std::erase_if(others, [](const auto& entry) { return entry.first == "privacy.epsilon"; }) == 0) return {};
    for (const Arm* arm : group.contenders()) {
      if (const std::optional<Estimate> score = arm->over_trials(std::bind_front(covered_score, comparison.basis)))
        lines[arm->label() + (others.empty() ? "" : ", " + in_words(others))].push_back(
            {std::strtod(epsilon.c_str(), nullptr), score->mean});
    }
  }
  LineChart chart{.x_title = "ε", .x = Scale::kNumbers, .y = comparison.classifies ? Scale::kShares : Scale::kNumbers};
  for (auto& [name, points] : lines) {
    std::ranges::sort(points, {}, &Point::x);
    chart.series.push_back({name, static_cast<int>(chart.series.size()) % kPalette, points});
  }
  return lines.empty()
             ? Html()
             : card(capitalised(comparison.basis.words()) + " against ε", draw(chart),
                    "The mean over seeds, at each budget. An accuracy is that of the predictor which ε covers.");
}

}  // namespace

std::vector<Section> comparison_sections(const Comparison& comparison) {
  constexpr size_t kMostDrawn = 8;
  Html table =
      card("Every method, on the same splits", as_html(results_table(comparison)), results_caption(comparison));
  if (comparison.groups.size() > 1 || comparison.basis.baseline != kBaseline)
    table = card("Methods by settings", as_html(paper_table(comparison)), paper_caption(comparison)) + table;
  if (const std::optional<Table> chosen = chosen_settings(comparison)) table += card("Tuning", as_html(*chosen));
  if (comparison.groups.size() == 1) {
    const Figures figures(comparison.groups.front(), comparison.basis);
    return {{"Results", table + figures.learning()},
            {"Who gains", figures.clients()},
            {"Confusion matrices", figures.classes()},
            {"Other measures", figures.measures()}};
  }
  std::vector<Section> sections{{"Results", table + score_by_epsilon(comparison)}};
  for (const Group& group : comparison.groups) {
    if (sections.size() > kMostDrawn) {
      sections.front().body += html(R"(<p class="note">The first {} settings are drawn below.</p>)", kMostDrawn);
      break;
    }
    const Figures figures(group, comparison.basis);
    sections.push_back({in_words(group.shared), figures.learning() + folded("Who gains", figures.clients()) +
                                                    folded("Confusion matrices", figures.classes()) +
                                                    folded("Other measures", figures.measures())});
  }
  return sections;
}

}  // namespace medley::report
