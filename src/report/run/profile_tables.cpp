#include "report/run/profile_tables.h"

#include <algorithm>
#include <map>

#include "report/table.h"

namespace medley::report {
namespace {

std::string percent_of(double part, double whole) { return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0); }

std::string phase_table(const Json& profile) {
  const std::map<std::string, std::string> meanings{
      {"server", "the server's own work, and the metrics"}, {"batches", "reading and augmenting samples"},
      {"planning", "setting a network up for a pass"},      {"forward", "in training"},
      {"backward", "with the update, where it is fused"},   {"inference", "forward passes for scores and prototypes"},
      {"method", "the rest of the clients' work"},          {"evaluation", "turning outputs into scores"},
      {"messages", "encoding, checking and adding up"},     {"clients", "making, loading and spilling them"}};
  const double all = profile.at("round_seconds").get<double>() * profile.at("workers").get<double>();
  Table table({"Phase", ">Seconds", ">Share", ""});
  for (const auto& [phase, value] : profile.at("phases").items()) {
    const double seconds = value;
    table.add({phase, fmt::format("{:.3f}", seconds), percent_of(seconds, all),
               meanings.contains(phase) ? meanings.at(phase) : ""});
  }
  return table.text();
}

// The sum of one or more layers.
struct Cost {
  std::string name;
  std::array<double, 3> seconds{};
  double flops = 0;

  void add(const Json& layer) {
    constexpr std::array kDirections{"forward", "backward", "inference"};
    for (size_t i = 0; i < seconds.size(); ++i) {
      seconds[i] += layer.at(kDirections[i]).at("seconds").get<double>();
      flops += layer.at(kDirections[i]).at("flops").get<double>();
    }
  }
  double total() const { return seconds[0] + seconds[1] + seconds[2]; }
};

std::string layer_table(const Json& layers) {
  constexpr size_t kMostShown = 5;
  std::map<std::string, std::vector<Cost>> networks;
  Cost all;
  for (const Json& layer : layers) {
    std::vector<Cost>& rows = networks[layer.at("network")];
    if (rows.size() <= kMostShown) {
      rows.push_back({.name = layer.at("layer")});
    } else {
      rows.back().name = "(the rest)";
    }
    rows.back().add(layer);
    all.add(layer);
  }
  Table table({"Network", "Layer", ">Forward", ">Backward", ">Inference", ">Share", ">GFLOP/s"});
  for (const auto& [network, rows] : networks) {
    for (const Cost& row : rows) {
      const auto seconds = [&](size_t direction) { return fmt::format("{:.3f}", row.seconds[direction]); };
      table.add({&row == rows.data() ? network : "", row.name, seconds(0), seconds(1), seconds(2),
                 percent_of(row.total(), all.total()),
                 row.flops > 0 && row.total() > 0 ? fmt::format("{:.1f}", 1e-9 * row.flops / row.total()) : ""});
    }
  }
  return table.text();
}

}  // namespace

std::string profile_tables(const Json& profile) {
  const int rounds = profile.at("rounds");
  if (rounds == 0) return "No round was left to play, so the profile is empty.\n\n";
  const int workers = profile.at("workers");
  const double seconds = profile.at("round_seconds");
  std::string text =
      fmt::format("{} round{} took {:.3f} s on {} worker{}, {} of it in checkpoints.", rounds, rounds == 1 ? "" : "s",
                  seconds, workers, workers == 1 ? "" : "s", percent_of(profile.at("checkpoint_seconds"), seconds));
  if (const Json& first = profile.at("seconds_to_first_step"); first.is_number())
    text += fmt::format(" The first step was done {:.2f} s after the start.", first.get<double>());
  text += fmt::format("\n\n{}\n", phase_table(profile));
  if (profile.at("executor") == "torch") return text + "The torch executor does not time its layers.\n\n";
  if (profile.at("layers").empty()) return text + "No layer was timed.\n\n";
  return text + fmt::format("Seconds by layer. GFLOP/s is for one worker, by dense count.\n\n{}\n",
                            layer_table(profile.at("layers")));
}

}  // namespace medley::report
