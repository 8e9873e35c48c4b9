#include "federation/plan/data_summary.h"

#include <numeric>

namespace medley {
namespace {

// The commonest fifth of the classes, those up to half of them, and the rest.
std::vector<int64_t> rarity_of(const std::vector<ClientSummary>& clients, int64_t classes) {
  std::vector<int64_t> counts(classes);
  for (const ClientSummary& client : clients) {
    for (const auto& [label, count] : client.class_counts) counts[label] += count;
  }
  std::vector<int64_t> order(classes);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t label) { return counts[label]; });
  std::vector<int64_t> rarity(classes);
  for (int64_t rank = 0; rank < classes; ++rank) {
    rarity[order[rank]] = static_cast<int64_t>(5 * rank >= classes) + static_cast<int64_t>(2 * rank >= classes);
  }
  return rarity;
}

}  // namespace

DataSummary summarise_data(const Corpus& corpus, const Split& split, const ScenarioData& scene) {
  const Dataset& data = *corpus.data;
  DataSummary data_summary{.type = data.type(),
                           .task = corpus.data->task,
                           .class_names = data.class_names,
                           .target_scale = data.target_scale,
                           .images = !data.why_not_images(),
                           .own_tests = &split.test_of(0) != &split.common_test,
                           .corrupted_tests = scene.corrupted_test != nullptr};
  for (int64_t label = std::ssize(data.class_names); label < data.classes; ++label) {
    data_summary.class_names.push_back(std::to_string(label));
  }
  const bool common_validation = &split.validation_of(0) == &split.common_validation;
  const bool named = corpus.client_names.size() == split.shares.size();
  for (const Share& share : split.shares) {
    const size_t client = data_summary.clients.size();
    ClientSummary& entry = data_summary.clients.emplace_back(ClientSummary{
        .name = named ? corpus.client_names[client] : std::to_string(client),
        .train_samples = std::ssize(share.train),
        .validation_samples = std::ssize(common_validation ? split.common_validation : share.validation)});
    if (data.task != TaskKind::kClassification) continue;
    for (const int64_t row : share.train) ++entry.class_counts[scene.data->labels[row]];
  }
  if (!split.common_test.empty() && data.task == TaskKind::kClassification)
    data_summary.rarity = rarity_of(data_summary.clients, data.classes);
  return data_summary;
}

}  // namespace medley
