#include "runtime/coordinator.h"

#include <cmath>

#include "core/error.h"
#include "runtime/options.h"

namespace medley {
namespace {

std::optional<std::string> first_not_finite(const Arrays& message) {
  const auto bad = std::ranges::find_if(message, [](const auto& field) { return !field.second.all_finite(); });
  return bad == message.end() ? std::nullopt : std::optional(bad->first);
}

std::span<const double> losses_in(const wire::Response& response) {
  return response.report.empty() ? std::span<double>() : response.report.begin()->second.values<double>();
}

Scores scores_in(const Arrays& reply, const std::vector<Exam>& exams) {
  Scores scores;
  for (const Exam& exam : exams) {
    auto correct = reply.at(wire::correct_in(exam)).values<int64_t>().begin();
    std::vector<Parts>& predictors = scores.emplace_back();
    for (const bool available : reply.at(wire::kAvailable).values<bool>()) {
      Parts& parts = predictors.emplace_back();
      for (const int64_t samples : reply.at(wire::samples_in(exam)).values<int64_t>()) {
        parts.push_back(available ? Score{*correct, samples} : Score{});
        ++correct;
      }
    }
  }
  return scores;
}

void add_to(Scores& total, const Scores& scores) {
  for (size_t exam = 0; exam < scores.size(); ++exam) {
    for (size_t predictor = 0; predictor < scores[exam].size(); ++predictor) {
      Parts& sums = total[exam][predictor];
      for (size_t part = 0; part < sums.size(); ++part) sums[part] += scores[exam][predictor][part];
    }
  }
}

// A message without the fields that the schema declares for other architectures.
Arrays addressed_to(const std::string& architecture, const Message& message, const Schema& schema) {
  Arrays arrays = message.arrays();
  for (const Field& field : schema) {
    if (!field.architecture.empty() && field.architecture != architecture) arrays.erase(field.name);
  }
  return arrays;
}

}  // namespace

Cohort draw_cohort(const Experiment& experiment, int round) {
  const Setup& setup = experiment.setup;
  const std::vector<int64_t> order = Stream(setup.seed, kServer, round, "cohort").permutation(setup.clients);
  Cohort cohort(order.begin(), order.begin() + (round == 0 ? setup.clients : experiment.cohort_size()));
  std::ranges::sort(cohort);
  return cohort;
}

Coordinator::Coordinator(const Experiment& experiment, Transport& transport, int round)
    : experiment_(experiment),
      transport_(transport),
      steps_(wire::all_steps(experiment.protocol, experiment.exams)),
      record_{.round = round, .participants = draw_cohort(experiment, round)} {}

bool Coordinator::is_last() const { return number() == experiment_.config()[options::kRounds]; }

Stream Coordinator::stream(std::string_view purpose) const {
  return {experiment_.setup.seed, kServer, number(), fmt::format("{}/{}", exchanges_, purpose)};
}

void Coordinator::log(const std::string& name, const Tensor& values) {
  record_.server[name] =
      to_array(values.scalar_type() == at::kBool ? values.clone() : values.to(at::kDouble, false, true));
}

const Step& Coordinator::method_step(const std::string& name, Upload::Kind kind) const {
  const Step& step = wire::find_step(experiment_.protocol.steps, name, experiment_.method.name);
  if (step.up.kind != kind) {
    constexpr std::array kCalls{"send", "sum", "gather"};  // in Upload::Kind's order
    throw RunError("{}/{}: its upload is declared for {}(), and the server called {}()", experiment_.method.name, name,
                   kCalls[static_cast<size_t>(step.up.kind)], kCalls[static_cast<size_t>(kind)]);
  }
  return step;
}

std::vector<Call> Coordinator::calls_for(const Step& step, const Cohort& cohort, const Down& down,
                                         Traffic& traffic) const {
  const std::string sender = fmt::format("{}/{}: the server", experiment_.method.name, step.name);
  std::vector<Call> calls;
  const bool alike = std::ranges::all_of(step.down, [](const Field& field) { return field.architecture.empty(); });
  std::map<std::string, std::pair<std::shared_ptr<const std::string>, int64_t>>
      encoded;  // with its scalars, by architecture
  for (const int client : cohort) {
    if (client < 0 || client >= experiment_.setup.clients || (!calls.empty() && calls.back().client == client)) {
      throw RunError("{} called client {} twice, or there is no such client", sender, client);
    }
    const auto* for_all = std::get_if<Message>(&down);
    const std::string architecture = alike ? "" : experiment_.setup.network_of(client).name();
    auto& [request, scalars] = encoded[architecture];
    if (for_all == nullptr || !request) {
      const Arrays arrays =
          addressed_to(architecture, for_all != nullptr ? *for_all : std::get<1>(down)(client), step.down);
      check_message(arrays, schema_for(step.down, architecture), sender);
      if (const auto field = first_not_finite(arrays)) {
        throw Diverged("{} diverged in round {}: \"{}\" holds NaN or infinity. Try a lower server rate", sender,
                       number(), *field);
      }
      request = std::make_shared<std::string>(wire::encode({step.name, number(), exchanges_, arrays, pass_}));
      scalars = count_scalars(arrays);
    }
    calls.push_back({.client = client, .request = request});
    traffic.scalars_down += scalars;
    traffic.bytes_down += std::ssize(*request);
  }
  return calls;
}

void Coordinator::exchange(const Step& step, Cohort cohort, const Down& down, Traffic& traffic, const Take& take) {
  std::ranges::sort(cohort);
  transport_.exchange(calls_for(step, cohort, down, traffic), [&](size_t call, const std::string& bytes) {
    wire::Response response = wire::decode_response(bytes);
    wire::check_response(response, step, experiment_.setup.network_of(cohort[call]).name(),
                         fmt::format("{}/{}: client {}", experiment_.method.name, step.name, cohort[call]));
    traffic.scalars_up += count_scalars(response.up);
    traffic.bytes_up += std::ssize(bytes);
    take(cohort[call], std::move(response));
  });
}

// A round may have many exchanges, and the first reason tells most.
void Coordinator::leave_out(LeftOut client) {
  if (std::ranges::find(record_.left_out, client.client, &LeftOut::client) != record_.left_out.end()) return;
  record_.left_out.push_back(std::move(client));
}

bool Coordinator::admit(int client, const Step& step, const wire::Response& response) {
  if (!response.skipped.empty()) {
    leave_out({.client = client, .diverged = false, .reason = response.skipped});
    return false;
  }
  const std::span<const double> losses = losses_in(response);
  std::vector<std::string> faults;
  if (const auto field = first_not_finite(response.up)) faults.push_back(fmt::format("its upload \"{}\"", *field));
  for (size_t i = 0; i < losses.size(); ++i) {
    if (!std::isfinite(losses[i])) faults.push_back(fmt::format("its loss \"{}\"", step.losses[i]));
  }
  if (!faults.empty()) {
    const std::string reason = fmt::format("NaN or infinity in {}", fmt::join(faults, " and "));
    leave_out({.client = client, .diverged = true, .reason = reason});
    return false;
  }
  for (size_t i = 0; i < losses.size(); ++i) {
    record_.losses[step.losses[i]] += losses[i];
    ++loss_reports_[step.losses[i]];
  }
  return step.up.schema.empty() || !response.up.empty();
}

void Coordinator::exchange_usable(const Step& step, const Cohort& cohort, const Down& down, const Take& take) {
  exchange(step, cohort, down, record_.traffic, [&](int client, wire::Response response) {
    if (!admit(client, step, response)) return;
    record_.empty = false;
    take(client, std::move(response));
  });
  ++exchanges_;
}

Sums Coordinator::sum(const std::string& name, const Cohort& cohort, const Down& down) {
  const Step& step = method_step(name, Upload::Kind::kSummed);
  Sums sums;
  Tensors total;
  exchange_usable(step, cohort, down, [&](int /*client*/, const wire::Response& response) {
    const Message up(response.up);
    const double weight = step.up.weight.empty() ? 1 : up[step.up.weight].item<double>();
    for (const auto& [field, value] : up.fields()) {
      if (!total.contains(field)) total[field] = zeros(value.sizes().vec(), DType::kFloat64);
      total[field].add_(value, field == step.up.weight ? 1 : weight);
      sums.weights[field] += weight;
    }
    ++sums.clients;
  });
  sums.total = Message(total);
  return sums;
}

std::vector<Reply> Coordinator::gather(const std::string& name, const Cohort& cohort, const Down& down) {
  std::vector<Reply> replies;
  exchange_usable(
      method_step(name, Upload::Kind::kIndividual), cohort, down,
      [&](int client, const wire::Response& response) { replies.push_back({client, Message(response.up)}); });
  return replies;
}

void Coordinator::send(const std::string& name, const Cohort& cohort, const Down& down) {
  exchange_usable(method_step(name, Upload::Kind::kNone), cohort, down, [](int, const wire::Response&) {});
}

Cohort Coordinator::moving_on() const {
  Cohort clients;
  for (int client = 0; client < experiment_.setup.clients; ++client) {
    if (experiment_.schedule.moves_on(client, number(), pass_)) clients.push_back(client);
  }
  return clients;
}

void Coordinator::evaluate(const Cohort& clients, const Message& down) {
  Evaluation evaluation;
  for (const Exam& exam : experiment_.exams) {
    evaluation.total.emplace_back(experiment_.protocol.predictors.size(), Parts(exam.parts.size()));
  }
  exchange(steps_.back(), clients, down, record_.evaluation_traffic, [&](int client, const wire::Response& response) {
    add_to(evaluation.total, evaluation.clients[client] = scores_in(response.up, experiment_.exams));
    const Schedule& schedule = experiment_.schedule;
    if (schedule.moves_on(client, number(), pass_)) {
      record_.stage_ends.push_back(
          {client, schedule.stage(client, number(), pass_), evaluation.clients[client].front()});
    }
  });
  record_.evaluation = std::move(evaluation);
}

RoundRecord Coordinator::record() const {
  RoundRecord record = record_;
  for (auto& [name, sum] : record.losses) sum /= loss_reports_.at(name);
  return record;
}

}  // namespace medley
