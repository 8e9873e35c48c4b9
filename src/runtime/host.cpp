#include "runtime/host.h"

#include "core/error.h"
#include "core/safetensors.h"
#include "core/stop.h"

namespace medley {
namespace {

// A checkpoint's names for the model's tensors and for the method's own state begin with these.
constexpr const char* kModel = "model";
constexpr const char* kHalf = "method";

Arrays report_of(const Step& step, const Losses& losses, const std::string& method) {
  for (const auto& [name, value] : losses) {
    if (std::ranges::find(step.losses, name) == step.losses.end()) {
      throw RunError("{}/{}: the loss term \"{}\" is not declared", method, step.name, name);
    }
  }
  std::vector<double> means;
  means.reserve(step.losses.size());
  for (const std::string& name : step.losses) means.push_back(losses.contains(name) ? losses.at(name) : 0);
  if (means.empty()) return {};
  return {{wire::report_schema(step).front().name, Array::from(means)}};
}

}  // namespace

Host::Host(const Experiment& experiment, bool rebuild)
    : experiment_(experiment),
      steps_(wire::all_steps(experiment.protocol)),
      rebuild_(rebuild),
      members_(experiment.setup.clients) {}

Host::Member& Host::member(int client) {
  if (!members_[client]) {
    members_[client] =
        std::make_unique<Member>(experiment_.setup.initial_model(client), experiment_.method.client(experiment_.setup));
  }
  return *members_[client];
}

double Host::cost(int client) const {
  return static_cast<double>(experiment_.setup.network_of(client).flops()) *
         static_cast<double>(experiment_.shares[client].train.size());
}

std::string Host::handle(int client, std::string_view bytes) {
  check_stop();
  adopt_operator_threads();
  const std::string& method = experiment_.method.name;
  const wire::Request request = wire::decode_request(bytes);
  const Step& step = wire::find_step(steps_, request.step, method);
  check_message(request.down, step.down, fmt::format("{}/{}: the server", method, step.name));

  const wire::Response response = step.name == wire::kEvaluate
                                      ? wire::Response{.up = evaluate(client, Message(request.down))}
                                      : run_step(client, step, request);
  wire::check_response(response, step, fmt::format("{}/{}: client {}", method, step.name, client));
  std::string reply = wire::encode(response);
  if (rebuild_) {
    restore(client, parse_safetensors(Safetensors({.arrays = save(client)}).joined(), "a client").arrays);
    member(client).changed = true;  // No checkpoint has seen this state.
  }
  return reply;
}

wire::Response Host::run_step(int client, const Step& step, const wire::Request& request) {
  if (const auto why = experiment_.why_untrainable(client); why && !step.losses.empty()) return {.skipped = *why};
  Member& self = member(client);
  self.changed = true;
  const View data = experiment_.training_data(client);
  Context context(experiment_.setup, client, self.model, data, request.round, request.exchange);
  const Message up = self.half->handle(step.name, Message(request.down), context);
  return {.up = up.arrays(), .report = report_of(step, context.losses(), experiment_.method.name)};
}

Arrays Host::evaluate(int client, const Message& down) {
  const Member& self = member(client);
  const std::vector<Predictor> predictors = self.half->predictors(down, self.model);
  const Names& names = experiment_.protocol.predictors;
  const Share& share = experiment_.shares[client];
  const std::vector<int64_t> on_test = count_correct(predictors, {experiment_.corpus.data, share.test});
  const std::vector<int64_t> on_validation = count_correct(predictors, {experiment_.corpus.data, share.validation});

  const Array correct = to_array(zeros({2, std::ssize(names)}, DType::kInt64));
  const Array available = to_array(zeros({std::ssize(names)}, DType::kBool));
  for (size_t i = 0; i < predictors.size(); ++i) {
    const size_t column = std::ranges::find(names, predictors[i].name) - names.begin();
    if (column == names.size()) {
      throw RunError("{}: the predictor \"{}\" is not declared", experiment_.method.name, predictors[i].name);
    }
    available.values<bool>()[column] = true;
    correct.values<int64_t>()[column] = on_test[i];
    correct.values<int64_t>()[names.size() + column] = on_validation[i];
  }
  return {{wire::kCorrect, correct},
          {wire::kSamples, Array::from(std::vector{std::ssize(share.test), std::ssize(share.validation)})},
          {wire::kAvailable, available}};
}

Arrays Host::save(int client) {
  Member& self = member(client);
  State own = State::saving();
  self.half->state(own);
  Tensors half = Message(own.arrays()).fields();
  Tensors model = self.model.named_tensors();
  self.changed = false;
  return State::saving()(kModel, model)(kHalf, half).arrays();
}

void Host::restore(int client, const Arrays& saved) {
  Tensors model;
  Tensors half;
  State::restoring(saved)(kModel, model)(kHalf, half);
  members_[client].reset();
  Member& self = member(client);
  if (model.size() != self.model.tensors().size()) {
    throw RunError("the saved state of client {} does not hold a whole {}", client, self.model.graph().name());
  }
  self.model.load(model);
  State own = State::restoring(Message(half).arrays());
  self.half->state(own);
  self.changed = false;
}

}  // namespace medley
