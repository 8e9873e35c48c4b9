#include "runtime/metrics.h"

#include "kernels/isa.h"
#include "runtime/best_round.h"
#include "runtime/evaluation.h"
#include "runtime/forgetting.h"
#include "runtime/options.h"

namespace medley {
namespace {

constexpr int kFormat = 1;

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json accuracy_of(const Score& score) { return or_null(score.accuracy()); }

Json measure_keys(const Tally& tally, const Plan& plan) {
  const Measures measures = Measures::of(tally, plan.positive);
  return {{"balanced_accuracy", or_null(measures.balanced_accuracy)},
          {"macro_f1", or_null(measures.macro_f1)},
          {"auc", or_null(measures.auc)},
          {"sensitivity", or_null(measures.sensitivity)},
          {"specificity", or_null(measures.specificity)},
          {"calibration_error", or_null(measures.calibration_error)}};
}

Json accuracy_keys(const Marks& marks, const Plan& plan) {
  const Scores& scores = marks.scores;
  const Names& predictors = plan.protocol.predictors;
  Json keys = Json::object();
  for (size_t index = 0; index < scores.size(); ++index) {
    const Exam& exam = plan.exams[index];
    Json wholes = Json::object();
    Json parts = Json::object();
    for (size_t i = 0; i < predictors.size(); ++i) {
      wholes[predictors[i]] = accuracy_of(whole(scores[index][i]));
      for (size_t part = 0; part < exam.parts.size(); ++part)
        parts[predictors[i]][exam.parts[part]] = accuracy_of(scores[index][i][part]);
    }
    const std::string prefix = index == 0 ? "" : exam.name + '_';
    const std::string& global = plan.protocol.global_predictor;
    keys[prefix + "accuracy"] =
        exam.kind == Exam::Kind::kGlobal && !global.empty() ? wholes.at(global) : wholes.front();
    keys[prefix + "accuracies"] = wholes;
    if (index < marks.tallies.size()) keys[prefix + "measures"] = measure_keys(marks.tallies[index], plan);
    if (!exam.parted_by.empty()) keys["accuracies_by_" + exam.parted_by] = parts;
  }
  return keys;
}

// The same for the whole federation, with the plain mean over clients beside the pooled figure.
Json accuracy_keys(const Evaluation& evaluation, const Plan& plan) {
  Json keys = accuracy_keys(evaluation.total, plan);
  Json means = Json::object();
  for (size_t i = 0; i < plan.protocol.predictors.size(); ++i) {
    std::vector<std::optional<double>> accuracies;
    accuracies.reserve(evaluation.clients.size());
    for (const auto& [client, marks] : evaluation.clients)
      accuracies.push_back(whole(marks.scores.front()[i]).accuracy());
    means[plan.protocol.predictors[i]] = or_null(mean_of(accuracies));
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

int last_stage(const Plan& plan, int client, size_t rounds) {
  return plan.schedule.stage(client, static_cast<int>(rounds), plan.schedule.passes() - 1);
}

// The rows of finished stages come from the lines of the rounds, and the last from the final evaluation.
Json stage_keys(const Plan& plan, const std::vector<Json>& lines, const Evaluation& last) {
  const Names& predictors = plan.protocol.predictors;
  std::vector<Json> ends;
  for (const Json& line : std::span(lines).subspan(plan.schedule.past().rounds)) {
    for (const Json& end : line.value("stage_ends", Json::array())) ends.push_back(end);
  }
  for (const auto& [client, marks] : last.clients) {
    ends.push_back(stage_end({client, last_stage(plan, client, lines.size()), marks.scores.front()}, predictors));
  }
  Json keys{{"forgetting", nullptr}};
  for (const std::string& predictor : predictors) {
    std::vector<StageMatrix> clients(plan.setup.clients);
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
  const auto object = std::ranges::find_if(values, &Json::is_object);
  if (object == values.end()) {
    std::vector<std::optional<double>> numbers;
    for (const Json& value : values) {
      if (value.is_number()) numbers.emplace_back(value.get<double>());
    }
    return or_null(mean_of(numbers));
  }
  Json means = Json::object();
  for (const auto& [key, first] : object->items()) {
    std::vector<Json> members(values.size());
    std::ranges::transform(values, members.begin(),
                           [&](const Json& value) { return value.is_object() ? value.at(key) : Json(); });
    means[key] = averaged(members);
  }
  return means;
}

// Every accuracy's mean over those of the last ten rounds that were evaluated.
Json last_rounds(const Plan& plan, const std::vector<Json>& lines, const Json& like) {
  std::vector<Json> evaluated;
  for (const Json& line : std::span(lines).last(std::min<size_t>(10, lines.size() - plan.schedule.past().rounds))) {
    if (!line.contains("accuracy")) continue;
    Json& figures = evaluated.emplace_back();
    for (const auto& [key, value] : like.items())
      figures[key] = line.value(key, Json());  // Earlier releases had fewer.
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

// The test samples on which the method's own predictor and a baseline differ in being right.
Json paired_keys(const Marks& marks, const Protocol& protocol) {
  Json pairs = Json::object();
  const Score own = whole(marks.scores.front().front());
  for (size_t i = 0; i < marks.wins.size(); ++i) {
    const std::string& name = protocol.baselines[i];
    const Score other =
        whole(marks.scores.front()[std::ranges::find(protocol.predictors, name) - protocol.predictors.begin()]);
    if (own.samples == 0 || other.samples != own.samples) continue;
    pairs[name] = {{"won", marks.wins[i]}, {"lost", std::max<int64_t>(marks.wins[i] + other.correct - own.correct, 0)}};
  }
  return pairs;
}

Json client_entries(const Plan& plan, const Evaluation& last) {
  const Marks absent = no_marks(plan);
  Json entries = Json::array();
  for (int client = 0; client < plan.setup.clients; ++client) {
    const Enrolment& enrolment = plan.census.clients[client];
    const Marks& marks = last.clients.contains(client) ? last.clients.at(client) : absent;
    Json& entry = entries.emplace_back(Json{{"id", client},
                                            {"name", enrolment.name},
                                            {"model", plan.setup.network_of(client).name()},
                                            {"train_samples", enrolment.train_samples},
                                            {"validation_samples", enrolment.validation_samples},
                                            {"test_samples", marks.majority.samples}});
    entry.update(accuracy_keys(marks, plan));
    entry["majority_accuracy"] = accuracy_of(marks.majority);
    if (!marks.wins.empty()) entry["paired"] = paired_keys(marks, plan.protocol);
  }
  return entries;
}

Json tally_keys(const Tally& tally) {
  Json confusion = Json::array();
  for (const auto& [pair, count] : tally.confusion) confusion.push_back({pair.first, pair.second, count});
  Json reliability = Json::array();
  for (const Tally::Bin& bin : tally.bins) {
    if (bin.samples == 0) continue;
    reliability.push_back({{"confidence", bin.confidence / bin.samples},
                           {"accuracy", bin.correct / bin.samples},
                           {"samples", static_cast<int64_t>(bin.samples)}});
  }
  return {{"confusion", confusion}, {"reliability", reliability}};
}

}  // namespace

Json metrics_line(const RoundRecord& record, const Plan& plan) {
  Json line{{"format", kFormat}, {"round", record.round}, {"seconds", record.seconds}};
  if (record.evaluation) {
    line.update(accuracy_keys(*record.evaluation, plan));
    line["evaluation_traffic"] = traffic_keys(record.evaluation_traffic);
  }
  if (plan.exams.front().parted_by == "stage") {
    for (const StageEnd& end : record.stage_ends)
      line["stage_ends"].push_back(stage_end(end, plan.protocol.predictors));
  }
  line.update({{"losses", record.losses}, {"server", Json::object()}});
  for (const auto& [name, values] : record.server) line["server"][name] = nested(to_host_tensor(values));
  line.update(traffic_keys(record.traffic));
  line.update({{"empty", record.empty}, {"participants", record.participants}, {"left_out", Json::array()}});
  for (const auto& [client, diverged, reason] : record.left_out) {
    line["left_out"].push_back({{"client", client}, {"diverged", diverged}, {"reason", reason}});
  }
  return line;
}

Json summarise(const Plan& plan, const std::vector<Json>& lines, const Evaluation& last, const std::string& digest) {
  BestRound best(plan);
  for (const Json& line : lines) best.observe(line);
  Json seconds = Json::array();
  for (const Json& line : lines) seconds.push_back(line.at("seconds"));

  Json summary{{"format", kFormat}, {"method", plan.method.name}, {"seed", plan.setup.seed}, {"rounds", lines.size()}};
  const Json accuracies = accuracy_keys(last, plan);
  summary.update(accuracies);
  if (plan.positive) summary["positive_class"] = plan.census.class_names[*plan.positive];
  summary["last_rounds"] = last_rounds(plan, lines, accuracies);
  if (plan.exams.front().parted_by == "stage") summary.update(stage_keys(plan, lines, last));
  summary.update(tally_keys(last.total.tallies.front()));
  summary.update({{"majority_accuracy", accuracy_of(last.total.majority)},
                  {"best_round", best.entry()},
                  {"stopped_early", std::ssize(lines) < plan.config()[options::kRounds]},
                  {"digest", digest},
                  {"executor", plan.executor_name()},
                  {"device", on_gpu() ? "cuda" : "cpu"},
                  {"isa", kernels::name_of(kernels::active_isa())},
                  {"round_seconds", seconds}});
  for (const char* key : {"scalars_up", "scalars_down", "bytes_up", "bytes_down"}) summary[key] = lines.back().at(key);
  summary["clients"] = client_entries(plan, last);
  return summary;
}

}  // namespace medley
