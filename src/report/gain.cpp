#include "report/gain.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.h"
#include "report/measures.h"
#include "report/wording.h"

namespace medley::report {
namespace {

std::string name_of(const Json& client) { return printable(client.value("name", client.at("id").dump())); }

// At 5% for all clients together, by Bonferroni's correction.
std::string describe_test(const Json& clients, size_t tested) {
  const Json::json_pointer pairs("/paired/alone");
  if (std::ranges::none_of(clients, [&](const Json& client) { return client.contains(pairs); })) return "";
  std::vector<std::string> harmed;
  for (const Json& client : clients) {
    if (!client.contains(pairs)) continue;
    if (chance_of_losing(client.at(pairs).at("won"), client.at(pairs).at("lost")) < 0.05 / static_cast<double>(tested))
      harmed.push_back(name_of(client));
  }
  return harmed.empty() ? " No loss is larger than chance explains."
                        : fmt::format(" The loss is larger than chance explains for client {}.", list_of(harmed));
}

}  // namespace

std::optional<double> accuracy_alone(const Json& scores) { return number_at(scores, "accuracies/alone"); }

double chance_of_losing(int64_t won, int64_t lost) {
  const auto trials = static_cast<double>(won + lost);
  double log_term = -trials * std::numbers::ln2;
  double chance = 0;
  for (int64_t wins = 0; wins <= won; ++wins) {
    chance += std::exp(log_term);
    log_term += std::log((trials - static_cast<double>(wins)) / static_cast<double>(wins + 1));
  }
  return std::min(chance, 1.0);
}

std::vector<std::string> describe_gain(const Json& summary) {
  // A client that has never taken part has no model of its own, and is left out of both sides.
  std::vector<std::pair<double, std::string>> gains;
  double samples = 0;
  double joined = 0;
  double alone = 0;
  double own = 0;
  for (const Json& client : summary.at("clients")) {
    const std::optional with = kAccuracy.in(client);
    const std::optional without = accuracy_alone(client);
    if (!with || !without) continue;
    gains.emplace_back(*with - *without, name_of(client));
    const double weight = client.at("test_samples");
    samples += weight;
    joined += weight * *with;
    alone += weight * *without;
    own += weight * number_at(client, "accuracies/own").value_or(0);
  }
  if (samples == 0) return {};
  std::string in_all =
      fmt::format("Joining {} {}: {}, against {} alone", joined < alone ? "lost" : "gained",
                  points((joined - alone) / samples), percent(joined / samples), percent(alone / samples));
  if (own > 0) in_all += fmt::format(" and {} with only each client's own network", percent(own / samples));

  const auto losers = std::ranges::count_if(gains, [](const auto& gain) { return gain.first < 0; });
  if (losers == 0) return {in_all + '.', "No client ends below what it would have had alone."};
  const auto& [worst, name] = *std::ranges::min_element(gains);
  return {in_all + '.', fmt::format("{} of {} {} below what {} would have had alone, client {} the most, by {}.{}",
                                    with_commas(losers), count_of(std::ssize(gains), "client"),
                                    losers == 1 ? "ends" : "end", losers == 1 ? "it" : "they", name, points(worst),
                                    describe_test(summary.at("clients"), gains.size()))};
}

}  // namespace medley::report
