#include "runtime/host.h"

#include "core/error.h"
#include "core/safetensors.h"
#include "core/stop.h"

namespace medley {
namespace {

// A checkpoint's names for the model's tensors and for the method's own state begin with these.
constexpr const char* kModel = "model";
constexpr const char* kHalf = "method";

// Narrow and depthwise layers spend their time in moving activations, each of which costs about this many operations.
double cost_of_a_sample(const Graph& graph) {
  constexpr int64_t kFlopsAnActivation = 50;
  int64_t cost = graph.flops();
  for (const Node& node : graph.nodes()) cost += kFlopsAnActivation * count_of(node.shape);
  return static_cast<double>(cost);
}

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
      steps_(wire::all_steps(experiment.protocol, experiment.exams)),
      rebuild_(rebuild),
      members_(experiment.setup.clients) {
  for (const auto& network : experiment.setup.networks) sample_costs_.push_back(cost_of_a_sample(*network));
}

Host::Member& Host::member(int client) {
  if (!members_[client]) {
    members_[client] =
        std::make_unique<Member>(experiment_.setup.initial_model(client), experiment_.method.client(experiment_.setup));
  }
  return *members_[client];
}

double Host::cost(int client) const {
  return sample_costs_[client % sample_costs_.size()] *
         static_cast<double>(experiment_.split.shares[client].train.size());
}

std::string Host::handle(int client, std::string_view bytes) {
  check_stop();
  adopt_operator_threads();
  const std::string& method = experiment_.method.name;
  const wire::Request request = wire::decode_request(bytes);
  const Step& step = wire::find_step(steps_, request.step, method);
  const std::string& architecture = experiment_.setup.network_of(client).name();
  check_message(request.down, schema_for(step.down, architecture), fmt::format("{}/{}: the server", method, step.name));

  const int stage = experiment_.schedule.stage(client, request.round, request.pass);
  const wire::Response response = step.name == wire::kEvaluate
                                      ? wire::Response{.up = evaluate(client, stage, Message(request.down))}
                                      : run_step(client, stage, step, request);
  wire::check_response(response, step, architecture, fmt::format("{}/{}: client {}", method, step.name, client));
  std::string reply = wire::encode(response);
  if (rebuild_) {
    restore(client, parse_safetensors(Safetensors({.arrays = save(client)}).joined(), "a client").arrays);
    member(client).changed = true;  // No checkpoint has seen this state.
  }
  return reply;
}

wire::Response Host::run_step(int client, int stage, const Step& step, const wire::Request& request) {
  const std::optional<std::string> why = experiment_.why_untrainable(client, stage);
  if (why && !step.losses.empty()) return {.skipped = *why};
  Member& self = member(client);
  self.changed = true;
  Context context(experiment_.setup, self.model,
                  {.client = client,
                   .data = experiment_.training_data(client, stage, stage),
                   .held_out = experiment_.held_out(client, stage),
                   .round = request.round,
                   .exchange = request.exchange,
                   .stage = experiment_.schedule.past().stages + stage,
                   .can_train = !why});
  Message up;
  if (step.name == kPretrain) {
    context.train(TrainSettings::for_pretraining(experiment_.config()));
  } else {
    up = self.half->handle(step.name, Message(request.down), context);
  }
  if (context.losses().contains(kCrossEntropy)) trained_ += cost(client);
  return {.up = up.arrays(), .report = report_of(step, context.losses(), experiment_.method.name)};
}

Arrays Host::evaluate(int client, int stage, const Message& down) {
  const Member& self = member(client);
  const std::vector<Predictor> predictors = self.half->predictors(down, self.model);
  const Names& names = experiment_.protocol.predictors;
  std::vector<int64_t> places;
  for (const Predictor& predictor : predictors) {
    places.push_back(std::ranges::find(names, predictor.name) - names.begin());
    if (places.back() == std::ssize(names)) {
      throw RunError("{}: the predictor \"{}\" is not declared", experiment_.method.name, predictor.name);
    }
  }
  const Tensor rows = tensor_of(places);
  Tensors reply{{wire::kAvailable, zeros({std::ssize(names)}, DType::kBool).index_fill_(0, rows, true)}};
  for (const Exam& exam : experiment_.exams) {
    const Paper paper = experiment_.paper(exam, client, stage);
    const Tensor parts = tensor_of(paper.parts);
    const Tensor right = zeros({std::ssize(names), paper.data.size()}, DType::kInt64)
                             .index_copy_(0, rows, mark(predictors, paper.data).to(at::kLong));
    reply[wire::correct_in(exam)] =
        zeros({std::ssize(names), std::ssize(exam.parts)}, DType::kInt64).index_add_(1, parts, right);
    reply[wire::samples_in(exam)] = parts.bincount({}, std::ssize(exam.parts));
  }
  return Message(reply).arrays();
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
