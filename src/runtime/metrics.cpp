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

Json accuracy_keys(const Scores& scores, const Experiment& experiment) {
  const Names& predictors = experiment.protocol.predictors;
  Json keys = Json::object();
  for (size_t index = 0; index < scores.size(); ++index) {
    const Exam& exam = experiment.exams[index];
    Json wholes = Json::object();
    Json parts = Json::object();
    for (size_t i = 0; i < predictors.size(); ++i) {
      wholes[predictors[i]] = accuracy_of(whole(scores[index][i]));
      for (size_t part = 0; part < exam.parts.size(); ++part)
        parts[predictors[i]][exam.parts[part]] = accuracy_of(scores[index][i][part]);
    }
    const std::string prefix = index == 0 ? "" : exam.name + '_';
    keys[prefix + "accuracy"] = wholes.front();
    keys[prefix + "accuracies"] = wholes;
    if (!exam.parted_by.empty()) keys["accuracies_by_" + exam.parted_by] = parts;
  }
  return keys;
}

// A number, a list or a list of lists. Booleans become 0 and 1.
Json nested(const Tensor& values) {
  if (values.dim() == 0) return values.is_floating_point() ? Json(values.item<double>()) : Json(values.item<int64_t>());
  Json list = Json::array();
  for (const Tensor& row : values.unbind()) list.push_back(nested(row));
  return list;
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
  const View test = experiment.paper(experiment.exams.front(), client).data;
  return {.correct = test.histogram()[std::ranges::max_element(seen) - seen.begin()], .samples = test.size()};
}

}  // namespace

Json metrics_line(const RoundRecord& record, const Experiment& experiment) {
  Json line{{"format", kFormat}, {"round", record.round}, {"seconds", record.seconds}};
  if (record.evaluation) {
    line.update(accuracy_keys(record.evaluation->total, experiment));
    line["evaluation_traffic"] = traffic_keys(record.evaluation_traffic);
  }
  line.update({{"losses", record.losses}, {"server", Json::object()}});
  for (const auto& [name, values] : record.server) line["server"][name] = nested(to_tensor(values));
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
    const Share& share = experiment.split.shares[client];
    const Score guess = majority_score(experiment, client);
    majority += guess;
    Json& entry = clients.emplace_back(Json{{"id", client},
                                            {"model", experiment.setup.network_of(client).name()},
                                            {"train_samples", share.train.size()},
                                            {"validation_samples", experiment.split.validation_of(client).size()},
                                            {"test_samples", guess.samples}});
    entry.update(accuracy_keys(scores, experiment));
    entry["majority_accuracy"] = accuracy_of(guess);
  }
  Json seconds = Json::array();
  for (const Json& line : lines) seconds.push_back(line.at("seconds"));

  Json summary{{"format", kFormat},
               {"method", experiment.method.name},
               {"seed", experiment.setup.seed},
               {"rounds", lines.size()}};
  summary.update(accuracy_keys(last.total, experiment));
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
