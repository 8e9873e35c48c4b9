#include "federation/server/coordinator.h"

#include <cmath>

#include "core/memory/vector_ops.h"
#include "core/text.h"
#include "core/threads/profile.h"
#include "federation/client/evaluation.h"
#include "federation/client/performance_sums.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "federation/server/aggregation.h"
#include "medley/errors.h"
#include "privacy/masks.h"
#include "privacy/options.h"

namespace medley {
namespace {

using profile::Activity;

std::optional<std::string> first_not_finite(const Arrays& message) {
  const auto bad = std::ranges::find_if(message, [](const auto& field) { return !field.second.all_finite(); });
  return bad == message.end() ? std::nullopt : std::optional(bad->first);
}

std::span<const double> losses_in(const wire::Response& response) {
  return response.report.empty() ? std::span<double>() : response.report.begin()->second.values<double>();
}

double weight_of(const Arrays& upload, const Step& step) {
  return step.up.weight.empty() ? 1 : to_host_tensor(upload.at(step.up.weight)).item<double>();
}

void add_to(Arrays& totals, const std::string& field, const Array& values, double weight) {
  const auto [place, first] = totals.try_emplace(field);
  Array& total = place->second;
  if (first) std::ranges::fill((total = Array(DType::kFloat64, values.shape())).values<double>(), 0.0);
  if (values.dtype() == DType::kFloat32 && values.shape() == total.shape()) {
    vector_ops::add_weighted(values.values<float>(), weight, total.values<double>().data());
  } else {
    to_host_tensor(total).add_(to_host_tensor(values).to(at::kDouble, false, true), weight);
  }
}

// Labelled rows, of which there are none: the client has done its work and has nothing to add.
bool has_no_rows(const Arrays& upload, const Step& step) {
  return step.up.kind == Upload::Kind::kIndividual && std::ranges::any_of(step.up.schema, [&](const Field& field) {
           return field.content == Content::kLabels && upload.contains(field.name) &&
                  upload.at(field.name).count() == 0;
         });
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

Cohort draw_cohort(const Plan& plan, int round) {
  const Setup& setup = plan.setup;
  const std::vector<int64_t> order = Stream(setup.seed, kServer, round, "cohort").permutation(setup.clients);
  Cohort cohort(order.begin(), order.begin() + (round == 0 ? setup.clients : plan.cohort_size()));
  std::ranges::sort(cohort);
  return cohort;
}

Coordinator::Coordinator(const Plan& plan, Transport& transport, int round)
    : plan_(plan),
      transport_(transport),
      steps_(wire::all_steps(plan)),
      record_{.round = round, .participants = draw_cohort(plan, round)} {}

bool Coordinator::is_last() const { return number() == plan_.config()[options::kRounds]; }

Stream Coordinator::stream(std::string_view purpose) const {
  return {plan_.setup.seed, kServer, number(), fmt::format("{}/{}", exchanges_, purpose)};
}

void Coordinator::log(const std::string& name, const Tensor& values) {
  record_.server[name] =
      to_array(values.scalar_type() == at::kBool ? values.clone() : values.to(at::kDouble, false, true));
}

const Step& Coordinator::method_step(const std::string& name, Upload::Kind kind) const {
  const Step& step = wire::find_step(steps_, name, plan_.method.name);
  if (step.up.kind != kind) {
    constexpr std::array kCalls{"send", "sum", "gather"};  // in Upload::Kind's order
    throw RunError("{}/{}: its upload is declared for {}(), and the server called {}()", plan_.method.name, name,
                   kCalls[static_cast<size_t>(step.up.kind)], kCalls[static_cast<size_t>(kind)]);
  }
  return step;
}

std::vector<Call> Coordinator::calls_for(const Step& step, const Cohort& cohort, const Down& down,
                                         Traffic& traffic) const {
  const std::string sender = fmt::format("{}/{}: the server", plan_.method.name, step.name);
  std::vector<Call> calls;
  const bool alike = std::ranges::all_of(step.down, [](const Field& field) { return field.architecture.empty(); });
  std::map<std::string, std::pair<std::shared_ptr<const std::string>, int64_t>>
      encoded;  // with its scalars, by architecture
  for (const int client : cohort) {
    if (client < 0 || client >= plan_.setup.clients || (!calls.empty() && calls.back().client == client)) {
      throw RunError("{} called client {} twice, or there is no such client", sender, client);
    }
    const auto* for_all = std::get_if<Message>(&down);
    const std::string architecture = alike ? "" : plan_.setup.network_of(client).name();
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
  const profile::Scope sending(Activity::kMessages);
  std::ranges::sort(cohort);
  std::vector<bool> answered(cohort.size());
  const std::vector<Call> calls = calls_for(step, cohort, down, traffic);
  const profile::Scope waiting(Activity::kIdle);
  transport_.exchange(calls, [&](size_t call, std::string bytes) {
    const profile::Scope receiving(Activity::kMessages, profile::Scope::kWorker);
    answered[call] = true;
    traffic.bytes_up += std::ssize(bytes);
    wire::Response response;
    try {
      // What a method gets must be aligned, or libtorch's bits could depend on where it lies.
      response =
          step.up.kind == Upload::Kind::kSummed ? wire::view_response(std::move(bytes)) : wire::decode_response(bytes);
      wire::check_response(response, step, plan_.setup.network_of(cohort[call]).name(), "it");
      if (step.name != wire::kEvaluate) wire::check_values(response.up, step, plan_.setup.classes);
    } catch (const Error& fault) {
      return reject(cohort[call], step, fault.what());
    }
    traffic.scalars_up += count_scalars(response.up);
    take(calls[call], std::move(response));
  });
  for (size_t call = 0; call < cohort.size(); ++call) {
    if (!answered[call]) leave_out({.client = cohort[call], .diverged = false, .reason = "it did not answer"});
  }
}

// A round may have many exchanges, and the first reason tells most.
void Coordinator::leave_out(LeftOut client) {
  if (std::ranges::find(record_.left_out, client.client, &LeftOut::client) != record_.left_out.end()) return;
  record_.left_out.push_back(std::move(client));
}

void Coordinator::reject(int client, const Step& step, std::string_view why) {
  constexpr size_t kLongestReason = 400;  // It may quote the client.
  std::string text = printable(why.substr(0, kLongestReason));
  std::ranges::replace(text, '\n', ' ');
  leave_out({.client = client, .diverged = false, .reason = "rejected: " + text});
  warn(fmt::format("{}/{}: the upload of client {} was rejected: {}", plan_.method.name, step.name, client, text));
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
  if (!response.up.empty() && weight_of(response.up, step) == 0) {
    leave_out({.client = client, .diverged = false, .reason = "its weight is 0"});
    return false;
  }
  for (size_t i = 0; i < losses.size(); ++i) {
    record_.losses[step.losses[i]] += losses[i];
    ++loss_reports_[step.losses[i]];
  }
  return step.up.schema.empty() || !response.up.empty();
}

void Coordinator::exchange_usable(const Step& step, const Cohort& cohort, const Down& down, const Take& take) {
  exchange(step, cohort, down, record_.traffic, [&](const Call& call, wire::Response response) {
    if (!admit(call.client, step, response)) return;
    record_.empty = false;
    if (!has_no_rows(response.up, step)) take(call, std::move(response));
  });
  ++exchanges_;
}

Sums Coordinator::sum(const std::string& name, const Cohort& cohort, const Down& down) {
  const Step& step = method_step(name, Upload::Kind::kSummed);
  Sums sums;
  Arrays total;
  const Config& config = plan_.config();
  std::optional<RobustSum> robust;
  if (RobustSum::is_wanted(config)) robust.emplace(step.up.schema, config, plan_.setup.classes);
  exchange_usable(step, cohort, down, [&](const Call& call, wire::Response response) {
    const double weight = weight_of(response.up, step);
    if (config[options::kClipNorm] > 0) {
      response.up = clipped(std::move(response.up), wire::decode_request(*call.request).down, step.up.schema, config);
    }
    if (robust) robust->add(response.up, weight);
    for (const auto& [field, values] : response.up) {
      add_to(total, field, values, field == step.up.weight ? 1 : weight);
      sums.weights[field] += weight;
    }
    ++sums.clients;
  });
  if (robust) {
    for (const auto& [field, estimate] : robust->totals()) {
      if (field != step.up.weight) total[field] = estimate;
    }
  }
  sums.total = Message(total);
  return sums;
}

std::vector<Reply> Coordinator::gather(const std::string& name, const Cohort& cohort, const Down& down) {
  std::vector<Reply> replies;
  exchange_usable(method_step(name, Upload::Kind::kIndividual), cohort, down,
                  [&](const Call& call, const wire::Response& response) {
                    replies.push_back({call.client, Message(response.up)});
                  });
  return replies;
}

void Coordinator::send(const std::string& name, const Cohort& cohort, const Down& down) {
  exchange_usable(method_step(name, Upload::Kind::kNone), cohort, down, [](const Call&, const wire::Response&) {});
}

Cohort Coordinator::moving_on() const {
  Cohort clients;
  for (int client = 0; client < plan_.setup.clients; ++client) {
    if (plan_.schedule.moves_on(client, number(), pass_)) clients.push_back(client);
  }
  return clients;
}

void Coordinator::evaluate(const Cohort& clients, const Message& down) {
  Evaluation evaluation{.total = no_counts(plan_)};
  const Step& step = method_step(wire::kEvaluate, Upload::Kind::kIndividual);
  Cohort withheld;
  exchange(step, clients, down, record_.evaluation_traffic, [&](const Call& call, const wire::Response& response) {
    const int client = call.client;
    if (response.skipped == wire::kWithheld) return withheld.push_back(client);
    try {
      evaluation.clients.emplace(client, read_counts(response.up, plan_));
    } catch (const Error& fault) {
      return reject(client, step, fault.what());
    }
    evaluation.total += evaluation.clients[client];
    const Schedule& schedule = plan_.schedule;
    if (schedule.moves_on(client, number(), pass_)) {
      record_.stage_ends.push_back(
          {client, schedule.stage(client, number(), pass_), evaluation.clients[client].scores.front()});
    }
  });
  if (const Total masked = sum_withheld(step, withheld, down); masked.clients > 0)
    evaluation.total += from_sums(masked.sums, plan_);
  record_.evaluation = std::move(evaluation);
}

Coordinator::Total Coordinator::sum_evaluation(const std::string& name, const Cohort& clients, const Message& down,
                                               const std::function<void(int, std::span<const double>)>& each) {
  const Step& step = method_step(name, Upload::Kind::kIndividual);
  Total total{.sums = Numbers(step.up.schema.front().most_scalars())};
  const auto add = [&](std::span<const double> more) {
    std::ranges::transform(more, total.sums, total.sums.begin(), std::plus{});
  };
  Cohort withheld;
  exchange(step, clients, down, record_.evaluation_traffic, [&](const Call& call, const wire::Response& response) {
    if (response.skipped == wire::kWithheld) withheld.push_back(call.client);
    if (response.up.empty() || first_not_finite(response.up)) return;
    add(response.up.at(kEvaluationSums).values<double>());
    if (each) each(call.client, response.up.at(kEvaluationSums).values<double>());
    ++total.clients;
  });
  const Total masked = sum_withheld(step, withheld, down);
  add(masked.sums);
  total.clients += total.masked = masked.clients;
  return total;
}

// Only those that withheld their own are summed, or the others' could be taken from the total. It is done apart from
// this round's exchanges, whose count the clients' streams follow.
Coordinator::Total Coordinator::sum_withheld(const Step& step, const Cohort& clients, const Message& down) {
  if (clients.empty() || !wire::may_mask_evaluation(plan_.config())) return {};
  const int64_t threshold = plan_.config()[options::kThreshold];
  if (std::ssize(clients) < threshold) {
    warn(fmt::format("the scores leave out {} of the sites, which keep their own and are too few for a masked sum",
                     clients.size()));
    return {};
  }
  Coordinator apart(plan_, transport_, number());
  apart.set_pass(pass_);
  const Sums sums = privacy::masked_sum(apart, wire::masked_evaluation(plan_, step), clients, down);
  record_.warnings.merge(apart.record_.warnings);
  for (const auto count : {&Traffic::scalars_up, &Traffic::scalars_down, &Traffic::bytes_up, &Traffic::bytes_down})
    record_.evaluation_traffic.*count += apart.record_.traffic.*count;
  if (sums.clients == 0) return {};
  const Array total = to_array(sums.total[kEvaluationSums]);
  return {{total.values<double>().begin(), total.values<double>().end()}, sums.clients, sums.clients};
}

RoundRecord Coordinator::record() const {
  RoundRecord record = record_;
  for (auto& [name, sum] : record.losses) sum /= loss_reports_.at(name);
  return record;
}

}  // namespace medley
