#include "export/from_run.h"

#include <charconv>

#include "core/text.h"
#include "data/fitting/preprocessing.h"
#include "data/reading_options.h"
#include "export/one_network.h"
#include "federation/client/performance_sums.h"
#include "federation/plan/guarantee.h"
#include "medley/run.h"
#include "model/editing.h"
#include "privacy/options.h"

namespace medley {
namespace {

// A run chooses them only for its method's own predictor. For another, all clients' validation rows do so now.
Numbers thresholds_for(const Json& origin, const Experiment& experiment, const RunFolder& folder) {
  const std::optional<Performance> performance = find_performance(folder.path());
  const std::unique_ptr<Analysis> analysis = analysis_of(experiment);
  if (!analysis || !performance || performance->thresholds().empty() || origin.at("round") != performance->round)
    return {};
  const std::string name = origin.at("predictor");
  const Manifest last = last_checkpoint(experiment, folder);
  Numbers total(analysis->sizes().first_sums);
  for (int client = 0; client < experiment.setup.clients; ++client) {
    const Trained trained = trained_predictors(experiment, folder, last, client);
    const int stage = experiment.schedule.stage(client, last.round, experiment.schedule.passes() - 1);
    for (const auto& [field, sums] : answer_performance(experiment, client, stage, trained.predictors, name, {}))
      std::ranges::transform(total, sums.values<double>(), total.begin(), std::plus{});
  }
  const Numbers settings = analysis->settings(total);
  return Performance{.rows = analysis->rows(total, settings, false)}.thresholds();
}

}  // namespace

int find_client(const DataSummary& data_summary, const std::string& word) {
  Names names;
  for (const ClientSummary& client : data_summary.clients) names.push_back(client.name);
  auto named = std::ranges::find(names, word);
  if (named == names.end()) named = std::ranges::find(names, lower_case(word), lower_case);
  if (named != names.end() && !word.empty()) return static_cast<int>(named - names.begin());

  int number = -1;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error == std::errc() && end == word.data() + word.size() && number >= 0 && number < std::ssize(names))
    return number;
  std::erase_if(names,
                [](const std::string& name) { return name.find_first_not_of("0123456789") == std::string::npos; });
  throw InputError("the run has no client \"{}\". Give a number from 0 to {}{}", word, data_summary.clients.size() - 1,
                   names.empty() ? "" : ", or a name; " + suggest(word, names));
}

Exported exported_from(const Plan& plan, Json preprocessing, int client, int round,
                       const std::vector<Predictor>& predictors, const fs::path& results,
                       const std::string& predictor) {
  const std::string& method = plan.method.name;
  const Names& declared = plan.protocol.predictors;
  const std::string name = predictor.empty() ? declared.front() : lower_case(predictor);
  if (std::ranges::find(declared, name) == declared.end()) {
    throw InputError("{} has no predictor \"{}\"; {}", method, predictor, suggest(name, declared));
  }
  const auto found = std::ranges::find(predictors, name, &Predictor::name);
  if (found == predictors.end()) {
    throw InputError(
        "client {} cannot yet predict by {} after round {}. Run more rounds, or choose another --predictor", client,
        name, round);
  }
  const Rule* rule = found->rule();
  if (rule == nullptr)
    throw InputError("{}'s predictor {} is a function and not a Rule, so it cannot be exported", method, name);
  const bool fixed = rule->kind == Rule::Kind::kFixed;
  const Model model = merged(fixed ? as_one_network(found->model, *rule) : found->model);
  for (const auto& [tensor, values] : model.named_tensors()) {
    if (!to_array(values).all_finite()) {
      throw InputError("client {} has diverged: its \"{}\" holds NaN or infinity. Try a lower train.rate", client,
                       tensor);
    }
  }

  auto classes = preprocessing.at("classes").get<Names>();
  while (std::ssize(classes) < plan.setup.classes) classes.push_back(std::to_string(classes.size()));
  const std::optional<Performance> performance = find_performance(results);
  const bool measured = performance && performance->predictor == name && performance->round == round;
  const std::string& own_name = plan.data_summary.clients[client].name;
  Json origin{{"medley", version()},
              {"method", method},
              {"predictor", name},
              {"round", round},
              {"client", client},
              {"client_name", own_name.empty() ? std::to_string(client) : own_name},
              {"model", model.graph().name()}};
  if (has_noise(plan.config())) origin["privacy"] = guarantee_of(plan, name);
  return {.origin = std::move(origin),
          .classes = std::move(classes),
          .preprocessing = std::move(preprocessing),
          .model = model,
          .rule = fixed ? Rule() : *rule,
          .positive = plan.positive,
          .thresholds = measured ? performance->thresholds() : Numbers()};
}

Exported export_from_run(const Experiment& experiment, const RunFolder& folder, int client,
                         const std::string& predictor, const Moment& moment, const Warn& warn) {
  const Trained trained = trained_predictors(experiment, folder, client, moment, warn);
  Exported exported = exported_from(experiment, preprocessing_of(experiment.corpus, client), client, trained.round,
                                    trained.predictors, folder.path(), predictor);
  if (exported.thresholds.empty() && moment.is_last())
    exported.thresholds = thresholds_for(exported.origin, experiment, folder);
  return exported;
}

Exported export_common(const Plan& plan, const Corpus& corpus, const RunFolder& folder, const Moment& moment,
                       const Warn& warn) {
  const std::string& name = plan.protocol.common_predictor;
  if (name.empty()) {
    throw InputError(
        "this run of {} has no model that all clients share, as commons, fedavg and fedprox have. Export a client's",
        plan.method.name);
  }
  const bool scaled = plan.setup.type.modality == Modality::kTable || plan.setup.type.modality == Modality::kSensor;
  if (scaled && scales_at_each_client(plan.config()))
    plan.config().refuse(options::kScaling,
                         "each client scales its columns in its own way, so no one model takes new rows");
  const Trained trained = untrained_predictors(plan, folder, checkpoint_at(moment, plan, folder, warn));
  if (std::ranges::count(trained.predictors, name, &Predictor::name) == 0)
    throw InputError("the common model is not fitted after round {}", trained.round);
  Exported exported =
      exported_from(plan, preprocessing_of(corpus, 0), 0, trained.round, trained.predictors, folder.path(), name);
  exported.origin["client"] = nullptr;
  exported.origin["client_name"] = "";
  return exported;
}

Exported export_common(const Experiment& experiment, const RunFolder& folder, const Moment& moment, const Warn& warn) {
  Exported exported = export_common(experiment, experiment.corpus, folder, moment, warn);
  if (exported.thresholds.empty() && moment.is_last())
    exported.thresholds = thresholds_for(exported.origin, experiment, folder);
  return exported;
}

}  // namespace medley
