#include "runtime/divergence.h"

#include <set>

namespace medley {

std::vector<std::string> DivergenceWatch::observe(const Json& line) {
  const int round = line.at("round");
  const auto participants = line.at("participants").get<std::vector<int>>();
  std::set<int> left_out;
  std::vector<std::string> warnings;
  std::string example;
  for (const Json& entry : line.at("left_out")) {
    const int client = entry.at("client");
    left_out.insert(client);
    if (!entry.at("diverged").get<bool>()) continue;
    example =
        fmt::format("round {}: client {} is left out, with {}", round, client, entry.at("reason").get<std::string>());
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
