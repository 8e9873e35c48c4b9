#include "audit/audit.h"

#include <mutex>

#include "audit/canaries.h"
#include "audit/disentangling.h"
#include "audit/gram.h"
#include "audit/membership.h"
#include "audit/reconstruction.h"
#include "core/text.h"
#include "core/threads/parallel.h"
#include "federation/checkpoint/checkpoints.h"
#include "federation/plan/options.h"
#include "federation/server/round_loop.h"
#include "image/sheet.h"
#include "methods/fedre/fedre.h"
#include "privacy/options.h"

namespace medley::audit {
namespace {

constexpr int kFormat = 1;

struct Findings {
  Inferences inferences;
  std::vector<Reconstruction> reconstructions;
  std::vector<double> cosines;
};

Manifest final_state(const RunFolder& folder, const Warn& warn) {
  const std::optional<Manifest> found = Checkpoints(folder.checkpoints()).recover(warn);
  if (!found || !fs::exists(folder.path() / "summary.json")) {
    throw InputError("{} has not finished. Go on with: medley resume {}", folder.path().string(),
                     shell_word(folder.path().string()));
  }
  return *found;
}

std::vector<int> chosen_clients(const Experiment& experiment, const Manifest& manifest, int64_t most) {
  std::vector<int> clients;
  for (int client = 0; client < experiment.setup.clients; ++client) {
    const int stage = experiment.schedule.stage(client, manifest.round, experiment.schedule.passes() - 1);
    const bool has_model = experiment.method.stateless || !manifest.parties.at(client + 1).file.empty();
    if (has_model && !experiment.why_untrainable(client, stage)) clients.push_back(client);
  }
  if (clients.empty()) throw InputError("no client of this run has trained, so there is nothing to audit");
  Stream(experiment.setup.seed, kServer, 0, "audit/clients").shuffle(clients);
  clients.resize(std::min(most, std::ssize(clients)));
  std::ranges::sort(clients);
  return clients;
}

// Null for a field that is not audited.
const char* kind_of_upload(const Field& field, const Step& step, const Setup& setup) {
  switch (field.content) {
    case Content::kWeights:
      return "weights";
    case Content::kPrototypes:
      return "prototypes";
    case Content::kRepresentations:
      return field.shape.at(0).bounded ? "representation" : "entangled";
    case Content::kPredictions:
      return step.losses.empty() && setup.public_data.size() > 0 ? "predictions" : "logits";
    case Content::kStatistics:
      return kind_of_sums(setup.type);
    default:
      return nullptr;
  }
}

// The kinds of upload under audit that stand for what this method sends.
Names kinds_sent(const Experiment& experiment) {
  std::set<std::string> kinds;
  for (const Step& step : experiment.protocol.steps) {
    for (const Field& field : step.up.schema) {
      if (const char* kind = kind_of_upload(field, step, experiment.setup)) kinds.insert(kind);
    }
  }
  if (kinds.contains("entangled")) {  // These two mix nothing.
    const fedre::Mechanism mechanism = fedre::configured_mechanism(experiment.config());
    if (mechanism == fedre::Mechanism::kRsr) return {"representation"};
    if (mechanism == fedre::Mechanism::kRsp) return {"prototypes"};
  }
  return {kinds.begin(), kinds.end()};
}

Findings examine(const Experiment& experiment, const AuditedClient& subject, const Effort& effort) {
  constexpr int64_t kMostKnown = 5000;
  const Setup& setup = experiment.setup;
  Findings findings{.inferences = infer(setup, subject)};
  const View known = setup.public_data.size() > 0
                         ? sample_of(setup.public_data, kMostKnown, {setup.seed, kServer, 0, "audit/known"})
                         : subject.reference;
  if (setup.images && effort.targets > 0 && known.size() > 0) {
    findings.reconstructions = reconstruct(setup, subject, known, effort.targets, effort.steps);
  }
  if (std::ranges::count(kinds_sent(experiment), "entangled") > 0) findings.cosines = disentangle(setup, subject);
  return findings;
}

// The figures of each kind of target. Its pictures are written on the way: a column for each, and a row for the truth
// and each attack.
Json reconstruction_figures(const std::vector<Findings>& all, const fs::path& folder) {
  constexpr size_t kMostShown = 8;
  Json figures;
  for (size_t target = 0; target < kTargets.size(); ++target) {
    const fs::path picture = folder / fmt::format("{}.png", kTargets[target]);
    std::vector<Reconstruction> some;
    for (const Findings& findings : all) {
      std::ranges::copy_if(findings.reconstructions, std::back_inserter(some),
                           [&](const Reconstruction& one) { return one.target == target; });
    }
    fs::remove(picture);
    if (some.empty()) continue;
    Json& entry = figures[kTargets[target]] = {{"targets", some.size()}};
    for (size_t guess = 0; guess < kGuesses.size(); ++guess) {
      const auto mean = [&](double Likeness::* figure) {
        double sum = 0;
        for (const Reconstruction& one : some) sum += one.likeness[guess].*figure;
        return sum / static_cast<double>(some.size());
      };
      entry[kGuesses[guess]] = {
          {"psnr", mean(&Likeness::psnr)}, {"mse", mean(&Likeness::mse)}, {"best_psnr", mean(&Likeness::best_psnr)}};
    }
    const std::span shown = std::span(some).first(std::min(kMostShown, some.size()));
    std::vector<Image> tiles;
    for (size_t row = 0; row < shown[0].pictures.size(); ++row) {
      for (const Reconstruction& one : shown) tiles.push_back(one.pictures[row]);
    }
    write_atomically(picture, png_sheet(tiles, std::ssize(shown)));
  }
  return figures;
}

Json inference_figures(const std::vector<Findings>& all, const Stream& stream) {
  Inferences pooled;
  for (const Findings& findings : all) pooled.add(findings.inferences);
  Json figures = Json::object();
  for (const auto& [kind, scored] : pooled.membership) {
    figures[kind] = {{"members", scored.positives.size()},
                     {"membership", roc_figures(scored, stream)},
                     {"control", roc_figures(pooled.control.at(kind), stream)},
                     {"classes", roc_figures(pooled.classes.at(kind), stream)}};
  }
  return figures;
}

Json solving_figures(const std::vector<Findings>& all) {
  const auto solved = std::ranges::count_if(all, [](const Findings& findings) { return !findings.cosines.empty(); });
  Json figures = Json::array();
  for (size_t i = 0; solved > 0 && i < kRoundsSolved.size(); ++i) {
    double sum = 0;
    for (const Findings& findings : all) sum += findings.cosines.empty() ? 0 : findings.cosines[i];
    figures.push_back({{"rounds", kRoundsSolved[i]}, {"cosine", sum / static_cast<double>(solved)}});
  }
  return figures;
}

}  // namespace

Json audit_run(const Experiment& experiment, const RunFolder& folder, const Effort& effort,
               const std::function<void(size_t, size_t)>& progress, const Warn& warn) {
  const Config& config = experiment.config();
  set_operator_threads(1);
  const Manifest manifest = final_state(folder, warn);
  const std::vector<int> clients = chosen_clients(experiment, manifest, effort.clients);
  std::vector<Findings> findings(clients.size());
  std::mutex mutex;
  size_t done = 0;
  parallel_for(clients.size(), effort.workers, [&](size_t i) {
    adopt_operator_threads();
    const GpuStreamScope lane(static_cast<int>(i));
    Trained trained = trained_predictors(experiment, folder, manifest, clients[i]);
    if (experiment.method.stateless) train_next_round(experiment, folder, manifest, clients[i], trained.member);
    findings[i] = examine(experiment, AuditedClient::of(experiment, trained, clients[i]), effort);
    const std::scoped_lock lock(mutex);
    progress(++done, clients.size());
  });

  const fs::path out = folder.path() / "audit";
  fs::create_directories(out);
  Json result{{"format", kFormat},
              {"round", manifest.round},
              {"clients", clients},
              {"steps", effort.steps},
              {"images", experiment.setup.images},
              {"public_data", experiment.setup.public_data.size() > 0},
              {"noise", has_noise(config) ? Json(config.name_of(options::kNoiseAtServer)) : Json()},
              {"damaged", experiment.scene.data != experiment.corpus.data},
              {"masked", config[options::kSecureSum]},
              {"sent", kinds_sent(experiment)},
              {"reconstruction", reconstruction_figures(findings, out)},
              {"inference", inference_figures(findings, {experiment.setup.seed, kServer, 0, "audit/intervals"})},
              {"solved_prototypes", solving_figures(findings)}};
  write_atomically(out / "audit.json", json_text(result, 1));
  return result;
}

Json audit_guarantee(const Experiment& experiment, const RunFolder& folder, const Methods& methods, int64_t canaries,
                     int workers) {
  const Json result{{"format", kFormat},
                    {"round", final_state(folder, {}).round},
                    {"canaries", audit_with_canaries(experiment, folder, methods, canaries, workers)}};
  write_atomically(folder.path() / "audit" / "audit.json", json_text(result, 1));
  return result;
}

}  // namespace medley::audit
