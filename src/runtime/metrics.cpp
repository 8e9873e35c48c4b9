#include "runtime/metrics.h"

#include "kernels/isa.h"
#include "runtime/options.h"

namespace medley {
namespace {

constexpr int kFormat = 1;

Json accuracy_of(const Score& score) {
  const std::optional<double> accuracy = score.accuracy();
  return accuracy ? Json(*accuracy) : Json();
}

Json accuracy_keys(const Scores& scores, const Protocol& protocol) {
  Json test = Json::object();
  Json validation = Json::object();
  for (size_t i = 0; i < protocol.predictors.size(); ++i) {
    test[protocol.predictors[i]] = accuracy_of(scores.test[i]);
    validation[protocol.predictors[i]] = accuracy_of(scores.validation[i]);
  }
  return {{"accuracy", test.front()},
          {"accuracies", test},
          {"validation_accuracy", validation.front()},
          {"validation_accuracies", validation}};
}

Json traffic_keys(const Traffic& traffic) {
  return {{"scalars_up", traffic.scalars_up},
          {"scalars_down", traffic.scalars_down},
          {"bytes_up", traffic.bytes_up},
          {"bytes_down", traffic.bytes_down}};
}

// The score of always guessing the commonest class of the client's training data.
Score majority_score(const Experiment& experiment, int client) {
  const std::vector<int64_t> seen = experiment.training_data(client).histogram();
  const View test(experiment.corpus.data, experiment.shares[client].test);
  return {.correct = test.histogram()[std::ranges::max_element(seen) - seen.begin()], .samples = test.size()};
}

}  // namespace

Json metrics_line(const RoundRecord& record, const Protocol& protocol) {
  Json line{{"format", kFormat}, {"round", record.round}, {"seconds", record.seconds}};
  if (record.evaluation) {
    line.update(accuracy_keys(record.evaluation->total, protocol));
    line["evaluation_traffic"] = traffic_keys(record.evaluation_traffic);
  }
  line.update({{"losses", record.losses}, {"server", record.server}});
  line.update(traffic_keys(record.traffic));
  line.update({{"empty", record.empty}, {"participants", record.participants}, {"left_out", Json::array()}});
  for (const auto& [client, diverged, reason] : record.left_out) {
    line["left_out"].push_back({{"client", client}, {"diverged", diverged}, {"reason", reason}});
  }
  return line;
}

Json summarise(const Experiment& experiment, const std::vector<Json>& lines, const Evaluation& last,
               const std::string& digest) {
  Json clients = Json::array();
  Score majority;
  for (const auto& [client, scores] : last.clients) {
    const Share& share = experiment.shares[client];
    const Score guess = majority_score(experiment, client);
    majority += guess;
    Json& entry = clients.emplace_back(Json{{"id", client},
                                            {"model", experiment.setup.network_of(client).name()},
                                            {"train_samples", share.train.size()},
                                            {"validation_samples", share.validation.size()},
                                            {"test_samples", share.test.size()}});
    entry.update(accuracy_keys(scores, experiment.protocol));
    entry["majority_accuracy"] = accuracy_of(guess);
  }
  Json seconds = Json::array();
  for (const Json& line : lines) seconds.push_back(line.at("seconds"));

  Json summary{{"format", kFormat},
               {"method", experiment.method.name},
               {"seed", experiment.setup.seed},
               {"rounds", lines.size()}};
  summary.update(accuracy_keys(last.total, experiment.protocol));
  summary.update({{"majority_accuracy", accuracy_of(majority)},
                  {"digest", digest},
                  {"executor", experiment.config().name_of(options::kExecutor)},
                  {"isa", kernels::name_of(kernels::active_isa())},
                  {"round_seconds", seconds}});
  for (const char* key : {"scalars_up", "scalars_down", "bytes_up", "bytes_down"}) summary[key] = lines.back().at(key);
  summary["clients"] = clients;
  return summary;
}

}  // namespace medley
