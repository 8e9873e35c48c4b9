#include "runtime/metrics.h"

#include "kernels/isa.h"
#include "runtime/forgetting.h"
#include "runtime/options.h"

namespace medley {
namespace {

constexpr int kFormat = 1;

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json accuracy_of(const Score& score) { return or_null(score.accuracy()); }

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
    const std::string& global = experiment.protocol.global_predictor;
    keys[prefix + "accuracy"] =
        exam.kind == Exam::Kind::kGlobal && !global.empty() ? wholes.at(global) : wholes.front();
    keys[prefix + "accuracies"] = wholes;
    if (!exam.parted_by.empty()) keys["accuracies_by_" + exam.parted_by] = parts;
  }
  return keys;
}

// The same for the whole federation, with the plain mean over clients beside the pooled figure.
Json accuracy_keys(const Evaluation& evaluation, const Experiment& experiment) {
  Json keys = accuracy_keys(evaluation.total, experiment);
  Json means = Json::object();
  for (size_t i = 0; i < experiment.protocol.predictors.size(); ++i) {
    std::vector<std::optional<double>> accuracies;
    accuracies.reserve(evaluation.clients.size());
    for (const auto& [client, scores] : evaluation.clients) accuracies.push_back(whole(scores.front()[i]).accuracy());
    means[experiment.protocol.predictors[i]] = or_null(mean_of(accuracies));
  }
  keys.update({{"local_accuracy", means.front()}, {"local_accuracies", means}});
  return keys;
}

Json stage_end(const StageEnd& end, const Names& predictors) {
  Json accuracies = Json::object();
  for (size_t i = 0; i < predictors.size(); ++i) {
    for (const Score& score : std::span(end.scores[i]).first(end.stage + 1))
      accuracies[predictors[i]].push_back(accuracy_of(score));
  }
  return {{"client", end.client}, {"stage", end.stage + 1}, {"accuracies", accuracies}};
}

int last_stage(const Experiment& experiment, int client, size_t rounds) {
  return experiment.schedule.stage(client, static_cast<int>(rounds), experiment.schedule.passes() - 1);
}

// The rows of finished stages come from the lines of the rounds, and the last from the final evaluation.
Json stage_keys(const Experiment& experiment, const std::vector<Json>& lines, const Evaluation& last) {
  const Names& predictors = experiment.protocol.predictors;
  std::vector<Json> ends;
  for (const Json& line : std::span(lines).subspan(experiment.schedule.past().rounds)) {
    for (const Json& end : line.value("stage_ends", Json::array())) ends.push_back(end);
  }
  for (const auto& [client, scores] : last.clients) {
    ends.push_back(stage_end({client, last_stage(experiment, client, lines.size()), scores.front()}, predictors));
  }
  Json keys{{"forgetting", nullptr}};
  for (const std::string& predictor : predictors) {
    std::vector<StageMatrix> clients(experiment.setup.clients);
    for (const Json& end : ends) {
      StageMatrix& matrix = clients.at(end.at("client"));
      matrix.resize(end.at("stage"));
      matrix.back().clear();
      for (const Json& value : end.at("accuracies").at(predictor)) {
        matrix.back().push_back(value.is_null() ? std::nullopt : std::optional(value.get<double>()));
      }
    }
    keys["forgetting_by_predictor"][predictor] = or_null(forgetting(clients));
    for (const auto& row : mean_of(clients)) {
      Json& values = keys["stage_matrices"][predictor].emplace_back(Json::array());
      for (const std::optional<double>& value : row) values.push_back(or_null(value));
    }
  }
  keys["forgetting"] = keys["forgetting_by_predictor"].front();
  return keys;
}

// The mean of each number in values of one structure, leaving out nulls.
Json averaged(const std::vector<Json>& values) {
  if (!values.front().is_object()) {
    std::vector<std::optional<double>> numbers;
    for (const Json& value : values) {
      if (value.is_number()) numbers.emplace_back(value.get<double>());
    }
    return or_null(mean_of(numbers));
  }
  Json means = Json::object();
  for (const auto& [key, first] : values.front().items()) {
    std::vector<Json> members(values.size());
    std::ranges::transform(values, members.begin(), [&](const Json& value) { return value.at(key); });
    means[key] = averaged(members);
  }
  return means;
}

// Every accuracy's mean over those of the last ten rounds that were evaluated.
Json last_rounds(const Experiment& experiment, const std::vector<Json>& lines, const Json& like) {
  std::vector<Json> evaluated;
  for (const Json& line :
       std::span(lines).last(std::min<size_t>(10, lines.size() - experiment.schedule.past().rounds))) {
    if (!line.contains("accuracy")) continue;
    Json& figures = evaluated.emplace_back();
    for (const auto& [key, value] : like.items()) figures[key] = line.at(key);
  }
  Json means = evaluated.empty() ? Json::object() : averaged(evaluated);
  means["rounds"] = evaluated.size();
  return means;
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
Score majority_score(const Experiment& experiment, int client, int stage) {
  const std::vector<int64_t> seen = experiment.training_data(client, 0, stage).histogram();
  const View test = experiment.paper(experiment.exams.front(), client, stage).data;
  return {.correct = test.histogram()[std::ranges::max_element(seen) - seen.begin()], .samples = test.size()};
}

}  // namespace

Json metrics_line(const RoundRecord& record, const Experiment& experiment) {
  Json line{{"format", kFormat}, {"round", record.round}, {"seconds", record.seconds}};
  if (record.evaluation) {
    line.update(accuracy_keys(*record.evaluation, experiment));
    line["evaluation_traffic"] = traffic_keys(record.evaluation_traffic);
  }
  if (experiment.exams.front().parted_by == "stage") {
    for (const StageEnd& end : record.stage_ends)
      line["stage_ends"].push_back(stage_end(end, experiment.protocol.predictors));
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
    const Score guess = majority_score(experiment, client, last_stage(experiment, client, lines.size()));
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
  const Json accuracies = accuracy_keys(last, experiment);
  summary.update(accuracies);
  summary["last_rounds"] = last_rounds(experiment, lines, accuracies);
  if (experiment.exams.front().parted_by == "stage") summary.update(stage_keys(experiment, lines, last));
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
