#include "federation/trained.h"

#include "core/text.h"
#include "federation/checkpoint/checkpoints.h"
#include "federation/server/best_round.h"
#include "federation/server/coordinator.h"

namespace medley {
namespace {

std::unique_ptr<Server> restored_server(const Plan& plan, const RunFolder& folder, const Manifest& manifest) {
  std::unique_ptr<Server> server = plan.method.server(plan.setup);
  State state = State::restoring(read_state(folder.checkpoints(), manifest.parties[0]));
  server->state(state);
  return server;
}

// Answers nothing, and keeps the first request to train that goes to a client with this network.
class Listener : public Transport {
 public:
  Listener(const Plan& plan, const Graph& network) : plan_(plan), network_(network) {}

  void exchange(std::span<const Call> calls, const Receiver& /*receive*/) override {
    for (const Call& call : calls) {
      if (heard || plan_.setup.network_of(call.client).name() != network_.name()) continue;
      wire::Request request = wire::decode_request(*call.request);
      if (!wire::find_step(plan_.protocol.steps, request.step, plan_.method.name).losses.empty())
        heard = std::move(request);
    }
  }

  std::optional<wire::Request> heard;

 private:
  const Plan& plan_;
  const Graph& network_;
};

Trained with_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client,
                        ClientState member) {
  Trained trained{.round = manifest.round, .member = std::move(member)};
  Tensors down = restored_server(plan, folder, manifest)->for_evaluation().fields();
  for (const Field& field : plan.protocol.for_evaluation) {
    if (!field.architecture.empty() && field.architecture != plan.setup.network_of(client).name())
      down.erase(field.name);
  }
  trained.predictors = trained.member.half->predictors(Message(down), trained.member.model);
  return trained;
}

}  // namespace

Manifest checkpoint_at(const Moment& moment, const Plan& plan, const RunFolder& folder, const Warn& warn) {
  const std::string path = folder.path();
  Checkpoints checkpoints(folder.checkpoints());
  std::optional<Manifest> found = checkpoints.recover(warn);
  if (!found) throw InputError("{} has no checkpoint yet. Go on with: medley resume {}", path, shell_word(path));
  if (moment.is_last()) return *found;
  if (moment.round) {
    const int last = found->round;
    found = checkpoints.of_round(*moment.round);
    if (!found)
      throw InputError("{} has no checkpoint of round {}. Its last is of round {}", path, *moment.round, last);
    return *found;
  }

  BestRoundWatch best(plan);
  for (const RoundMetrics& line : folder.read_metrics(found->metrics_bytes)) best.observe(line);
  const std::optional<int> round = best.round();
  if (!round)
    throw InputError("{} has no best round, which is chosen on validation data. See split.validation_fraction", path);
  found = checkpoints.of_round(*round);
  if (!found) throw InputError("{} has not kept its best round, {}. See evaluate.keep_best", path, *round);
  return *found;
}

Trained trained_predictors(const Plan& plan, const RunFolder& folder, int client, const Moment& moment,
                           const Warn& warn) {
  return trained_predictors(plan, folder, checkpoint_at(moment, plan, folder, warn), client);
}

Trained trained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client) {
  const SavedState& own = manifest.parties.at(client + 1);
  if (own.file.empty() && !own.sha256.empty()) throw InputError("client {} keeps its model at its own site", client);
  return with_predictors(plan, folder, manifest, client,
                         own.file.empty() ? ClientState::fresh(plan, client)
                                          : ClientState::restored(plan, client, read_state(folder.checkpoints(), own)));
}

Trained untrained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest) {
  return with_predictors(plan, folder, manifest, 0, ClientState::fresh(plan, 0));
}

Manifest last_checkpoint(const Plan& plan, const RunFolder& folder) { return checkpoint_at({}, plan, folder, {}); }

Message last_for_evaluation(const Plan& plan, const RunFolder& folder) {
  return restored_server(plan, folder, last_checkpoint(plan, folder))->for_evaluation();
}

void train_next_round(const Experiment& experiment, const RunFolder& folder, const Manifest& manifest, int client,
                      ClientState& member) {
  Listener listener(experiment, member.model.graph());
  Coordinator round(experiment, listener, manifest.round + 1);
  restored_server(experiment, folder, manifest)->round(round);
  if (!listener.heard)
    throw InputError("the next round of {} would train no {}", experiment.method.name, member.model.graph().name());
  const int stage = experiment.schedule.stage(client, manifest.round, experiment.schedule.passes() - 1);
  Context context(experiment.setup, member.model,
                  {.client = client,
                   .data = experiment.training_data(client, stage, stage),
                   .held_out = experiment.held_out(client, stage),
                   .round = round.number(),
                   .exchange = listener.heard->exchange,
                   .stage = experiment.schedule.past().stages + stage});
  member.half->handle(listener.heard->step, Message(listener.heard->down), context);
}

}  // namespace medley
