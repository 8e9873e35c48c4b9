#include "federation/server/forgetting.h"

#include <algorithm>
#include <map>

namespace medley {

StageMatrix mean_of(const std::vector<StageMatrix>& clients) {
  StageMatrix mean(std::ranges::max(clients, {}, &StageMatrix::size).size());
  for (size_t row = 0; row < mean.size(); ++row) {
    for (size_t column = 0; column <= row; ++column) {
      std::vector<std::optional<double>> entries;
      for (const StageMatrix& client : clients) {
        if (row < client.size() && column < client[row].size()) entries.push_back(client[row][column]);
      }
      mean[row].push_back(mean_of(entries));
    }
  }
  return mean;
}

std::optional<double> forgetting(const StageMatrix& matrix) {
  if (matrix.size() == 1) return 0;
  std::vector<std::optional<double>> losses;
  for (size_t stage = 0; stage + 1 < matrix.size(); ++stage) {
    std::optional<double> best;
    for (size_t row = stage; row + 1 < matrix.size(); ++row) best = std::max(best, matrix[row][stage]);
    const std::optional<double> last = matrix.back()[stage];
    if (best && last) losses.emplace_back(*best - *last);
  }
  return mean_of(losses);
}

std::optional<double> forgetting(const std::vector<StageMatrix>& clients) {
  std::map<size_t, std::vector<StageMatrix>> groups;
  for (const StageMatrix& client : clients) groups[client.size()].push_back(client);
  if (groups.size() > 1) groups.erase(1);
  std::vector<std::optional<double>> each;
  for (const auto& [stages, group] : groups) each.insert(each.end(), group.size(), forgetting(mean_of(group)));
  return mean_of(each);
}

}  // namespace medley
