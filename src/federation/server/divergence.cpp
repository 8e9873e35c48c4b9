#include "federation/server/divergence.h"

#include <set>

#include "medley/errors.h"

namespace medley {

std::vector<std::string> DivergenceWatch::observe(const RoundMetrics& line) {
  const std::vector<int>& participants = line.participants;
  std::set<int> left_out;
  std::vector<std::string> warnings;
  std::string example;
  for (const auto& [client, diverged, reason] : line.left_out) {
    left_out.insert(client);
    if (!diverged) continue;
    example = fmt::format("round {}: client {} is left out, with {}", line.round, client, reason);
    if (!std::exchange(diverged_[client], true)) warnings.push_back(example);
  }
  for (const int client : participants) {
    if (!left_out.contains(client)) diverged_[client] = false;
  }
  // One bad client that happens to be drawn first, and alone, says nothing of the others.
  const bool telling = diverged_.size() > 1 || std::ssize(participants) == clients_;
  if (!example.empty() && telling && std::ranges::all_of(diverged_, [](const auto& client) { return client.second; })) {
    throw Diverged("all clients have diverged ({}). Try a lower train.rate", example);
  }
  return warnings;
}

}  // namespace medley
