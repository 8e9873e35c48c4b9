#include "report/run/gain.h"

#include <algorithm>

#include "core/text.h"
#include "report/measures.h"
#include "report/wording.h"

namespace medley::report {
namespace {

// At 5% for all clients together, by Bonferroni's correction.
std::string describe_test(const std::vector<ClientResult>& clients, size_t tested) {
  if (std::ranges::all_of(clients, [](const ClientResult& client) { return client.paired.empty(); })) return "";
  std::vector<std::string> harmed;
  for (const ClientResult& client : clients) {
    const auto [won, lost] = value_of(client.paired, "alone");
    if (chance_of_losing(won, lost) < 0.05 / static_cast<double>(tested)) harmed.push_back(printable(client.name));
  }
  return harmed.empty() ? " No loss is larger than chance explains."
                        : fmt::format(" The loss is larger than chance explains for client {}.", list_of(harmed));
}

}  // namespace

std::optional<double> accuracy_alone(const Scores& scores) { return value_of(scores.test.by_predictor, "alone"); }

std::vector<std::string> describe_gain(const RunSummary& summary) {
  // A client that has never taken part has no model of its own, and is left out of both sides.
  std::vector<std::pair<double, std::string>> gains;
  double samples = 0;
  double joined = 0;
  double alone = 0;
  double own = 0;
  for (const ClientResult& client : summary.clients) {
    const std::optional with = client.scores.test.accuracy;
    const std::optional without = accuracy_alone(client.scores);
    if (!with || !without) continue;
    gains.emplace_back(*with - *without, printable(client.name));
    const auto weight = static_cast<double>(client.test_samples);
    samples += weight;
    joined += weight * *with;
    alone += weight * *without;
    own += weight * value_of(client.scores.test.by_predictor, "own").value_or(0);
  }
  if (samples == 0) {  // Under masks, only the total may be known.
    const Figure with = summary.scores.test.accuracy;
    const Figure without = accuracy_alone(summary.scores);
    if (!with || !without) return {};
    return {fmt::format("Over all sites, accuracy is {} with joining and {} alone.", percent(with), percent(without))};
  }
  std::string in_all =
      fmt::format("Joining {} {}: {}, against {} alone", joined < alone ? "lost" : "gained",
                  points((joined - alone) / samples), percent(joined / samples), percent(alone / samples));
  if (own > 0) in_all += fmt::format(" and {} with only each client's own network", percent(own / samples));

  const auto losers = std::ranges::count_if(gains, [](const auto& gain) { return gain.first < 0; });
  if (losers == 0) return {in_all + '.', "No client ends below what it would have had alone."};
  const auto& [worst, name] = *std::ranges::min_element(gains);
  return {in_all + '.',
          fmt::format("{} of {} {} below what {} would have had alone, client {} the most, by {}.{}",
                      with_commas(losers), count_of(std::ssize(gains), "client"), losers == 1 ? "ends" : "end",
                      losers == 1 ? "it" : "they", name, points(worst), describe_test(summary.clients, gains.size()))};
}

}  // namespace medley::report
