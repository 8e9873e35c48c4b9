#include "federation/client/client_host.h"

#include "core/schema.h"
#include "core/threads/profile.h"
#include "core/threads/run_context.h"
#include "federation/client/evaluation.h"
#include "federation/client/performance_sums.h"
#include "medley/errors.h"
#include "model/device.h"
#include "privacy/options.h"
#include "privacy/protection.h"

namespace medley {
namespace {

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

std::optional<privacy::Spending> spending_for(const Plan& plan, const std::filesystem::path& checkpoints) {
  if (!has_site_noise(plan.config())) return std::nullopt;
  return privacy::Spending(plan.config(), plan.setup.clients,
                           checkpoints.empty() ? checkpoints : checkpoints.parent_path() / privacy::Spending::kFolder);
}

using Budgets = std::vector<std::shared_ptr<privacy::PatientBudget>>;

Budgets budgets_for(const Plan& plan, const fs::path& checkpoints, const std::shared_ptr<privacy::PatientBudget>& own) {
  Budgets all;
  for (int client = 0; client < plan.setup.clients && protects_patients(plan.config()); ++client)
    all.push_back(
        own ? own
            : std::make_shared<privacy::PatientBudget>(simulated_budget(plan, checkpoints.parent_path(), client)));
  return all;
}

}  // namespace

ClientHost::ClientHost(const Experiment& experiment, StoreOptions keeping,
                       const std::shared_ptr<privacy::PatientBudget>& budget)
    : experiment_(experiment),
      steps_(wire::all_steps(experiment)),
      spending_(spending_for(experiment, keeping.folder)),
      budgets_(budgets_for(experiment, keeping.folder, budget)),
      pretraining_(experiment,
                   keeping.folder.empty() ? fs::path() : keeping.folder.parent_path() / Pretraining::kFolder),
      store_(experiment, std::move(keeping)) {
  for (const auto& network : experiment.setup.networks) sample_costs_.push_back(cost_of_a_sample(*network));
}

double ClientHost::cost(int client) const {
  return sample_costs_[client % sample_costs_.size()] *
         static_cast<double>(experiment_.split.shares[client].train.size());
}

std::string ClientHost::handle(int client, std::string_view bytes, ExchangeCache* cache,
                               const std::vector<uint8_t>& mask_seed) {
  check_stop();
  adopt_operator_threads();
  const std::string& method = experiment_.method.name;
  const auto decoded =
      cache != nullptr ? cache->request(bytes) : std::make_shared<const wire::Request>(wire::decode_request(bytes));
  wire::Request request = *decoded;
  const Step& step = wire::find_step(steps_, request.step, method);
  const std::string& architecture = experiment_.setup.network_of(client).name();
  check_message(request.down, schema_for(step.down, architecture), fmt::format("{}/{}: the server", method, step.name));
  if (!mask_seed.empty()) request.down[privacy::kMaskSeed] = Array::from(mask_seed);

  const int stage = experiment_.schedule.stage(client, request.round, request.pass);
  wire::Response response;
  if (privacy::step_behind(step.name) == kNoisyScores) {
    response = score_with_noise(client, request);
  } else if (const std::string evaluation = wire::evaluation_behind(step.name); evaluation.empty()) {
    response = run_step(client, stage, step, request);
  } else {
    response.up = evaluation == step.name ? evaluate(client, stage, evaluation, request.down, cache)
                                          : evaluate_under_masks(client, stage, evaluation, request);
  }
  wire::check_response(response, step, architecture, fmt::format("{}/{}: client {}", method, step.name, client));
  return wire::encode(response);
}

wire::Response ClientHost::run_step(int client, int stage, const Step& step, const wire::Request& request) {
  const std::optional<std::string> why = experiment_.why_untrainable(client, stage);
  if (why && (!step.losses.empty() || step.name == kPretrain)) return {.skipped = *why};
  privacy::Spending* spending = spending_ && privacy::is_release(step) ? &*spending_ : nullptr;
  if (spending != nullptr && !spending->can_release(client)) return {.skipped = privacy::kBudgetSpent};
  Turn turn{.client = client,
            .data = experiment_.training_data(client, stage, stage),
            .held_out = experiment_.held_out(client, stage),
            .round = request.round,
            .exchange = request.exchange,
            .stage = experiment_.schedule.past().stages + stage,
            .can_train = !why};
  if (!budgets_.empty() && !privacy_of(client).admit(step, turn)) return {.skipped = privacy::kBudgetSpent};
  wire::Response response;
  store_.use(client, ClientStore::Use::kChange, [&](ClientState& self) {
    const profile::Scope scope(profile::Activity::kMethod);
    Context context(experiment_.setup, self.model, std::move(turn));
    if (step.name == kPretrain) {
      pretraining_.run(context);
    } else {
      response.up = self.half->handle(step.name, Message(request.down), context).arrays();
    }
    if (context.losses().contains(experiment_.task().loss_name())) trained_ += cost(client);
    if (!has_noise(experiment_.config())) response.report = report_of(step, context.losses(), experiment_.method.name);
  });
  if (spending != nullptr && !response.up.empty()) spending->spend(client);
  return response;
}

Arrays ClientHost::evaluate(int client, int stage, const std::string& step, Arrays down, ExchangeCache* cache) {
  Arrays answer;
  const auto settings = down.extract(kSettingsField);
  store_.use(client, ClientStore::Use::kRead, [&](const ClientState& self) {
    const profile::Scope scope(profile::Activity::kEvaluation);
    const Message message(down);
    const std::vector<Predictor> predictors = self.half->predictors(message, self.model);
    // Stateless clients all predict with what the server sent, so one pass can serve them in turn.
    const bool alike = cache != nullptr && experiment_.method.stateless && !on_gpu();
    answer = step == wire::kEvaluate
                 ? evaluate_client(experiment_, client, stage, predictors, alike ? &cache->inference() : nullptr)
                 : answer_performance(experiment_, client, stage, predictors, experiment_.protocol.predictors.front(),
                                      settings.empty() ? Sum() : settings.mapped().values<double>());
  });
  return answer;
}

Arrays ClientHost::evaluate_under_masks(int client, int stage, const std::string& step, const wire::Request& request) {
  const std::scoped_lock lock(masking_mutex_);
  privacy::Masker& masker = maskers_[client];
  const privacy::MaskedStep sum =
      wire::masked_evaluation(experiment_, wire::find_step(steps_, step, experiment_.method.name));
  const Message down(request.down);
  if (request.step != sum.name) return masker.handle(sum, request.step, down, client, privacy::Entropy()).arrays();
  Arrays answer = evaluate(client, stage, step, privacy::Masker::without_shares(down).arrays(), nullptr);
  if (step == wire::kEvaluate)
    answer = {{kEvaluationSums, Array::from(as_sums(read_counts(answer, experiment_), experiment_))}};
  return masker.mask(sum, Message(answer).fields(), down, client).arrays();
}

PatientPrivacy ClientHost::privacy_of(int client) const { return {experiment_, client, budgets_.at(client)}; }

wire::Response ClientHost::score_with_noise(int client, const wire::Request& request) {
  const Message down(request.down);
  Tensors scores;
  if (request.step == kNoisyScores) {
    store_.use(client, ClientStore::Use::kRead, [&](const ClientState& self) {
      scores = privacy_of(client).scores(self.half->predictors(privacy::Masker::without_shares(down), self.model),
                                         request.round);
    });
  }
  if (!experiment_.config()[options::kSecureSum]) return {.up = Message(scores).arrays()};
  const std::scoped_lock lock(masking_mutex_);
  const privacy::MaskedStep sum = wire::masked_noisy_scores(experiment_);
  privacy::Masker& masker = maskers_[client];
  return {.up = (request.step == sum.name ? masker.mask(sum, scores, down, client)
                                          : masker.handle(sum, request.step, down, client, privacy::Entropy()))
                    .arrays()};
}

Arrays ClientHost::state_of(int client) {
  Arrays state;
  store_.use(client, ClientStore::Use::kRead, [&](const ClientState& self) { state = self.state(); });
  return state;
}

}  // namespace medley
