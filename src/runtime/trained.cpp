#include "runtime/trained.h"

#include "core/text.h"
#include "runtime/best_round.h"
#include "runtime/checkpoints.h"

namespace medley {
namespace {

Manifest checkpoint_at(Moment moment, const Plan& plan, const RunFolder& folder) {
  const std::string path = folder.path();
  Checkpoints checkpoints(folder.checkpoints());
  std::optional<Manifest> found = checkpoints.recover([](const std::string& fault) { throw InputError("{}", fault); });
  if (!found) throw InputError("{} has no checkpoint yet. Go on with: medley resume {}", path, shell_word(path));
  if (moment == Moment::kLast) return *found;

  BestRound best(plan);
  for (const Json& line : folder.read_metrics(found->metrics_bytes)) best.observe(line);
  const std::optional<int> round = best.round();
  if (!round)
    throw InputError("{} has no best round, which is chosen on validation data. See split.validation_fraction", path);
  found = checkpoints.of_round(*round);
  if (!found) throw InputError("{} has not kept its best round, {}. See evaluate.keep_best", path, *round);
  return *found;
}

}  // namespace

Trained trained_predictors(const Plan& plan, const RunFolder& folder, int client, Moment moment) {
  return trained_predictors(plan, folder, checkpoint_at(moment, plan, folder), client);
}

Trained trained_predictors(const Plan& plan, const RunFolder& folder, const Manifest& manifest, int client) {
  const SavedState& own = manifest.parties.at(client + 1);
  if (own.file.empty() && !own.sha256.empty()) throw InputError("client {} keeps its model at its own site", client);

  const std::unique_ptr<Server> server = plan.method.server(plan.setup);
  State state = State::restoring(read_state(folder.checkpoints(), manifest.parties[0]));
  server->state(state);
  Trained trained{.round = manifest.round,
                  .member = own.file.empty() ? Member::fresh(plan, client)
                                             : Member::restored(plan, client, read_state(folder.checkpoints(), own))};
  Tensors down = server->for_evaluation().fields();
  for (const Field& field : plan.protocol.for_evaluation) {
    if (!field.architecture.empty() && field.architecture != plan.setup.network_of(client).name())
      down.erase(field.name);
  }
  trained.predictors = trained.member.half->predictors(Message(down), trained.member.model);
  return trained;
}

}  // namespace medley
