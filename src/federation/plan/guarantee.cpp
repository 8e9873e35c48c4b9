#include "federation/plan/guarantee.h"

#include <cmath>

#include "data/options.h"
#include "data/reading_options.h"
#include "privacy/allocation.h"
#include "privacy/options.h"
#include "report/table.h"

namespace medley {
namespace {

using namespace options;

std::string unit_in_words(const Config& config) {
  if (!protects_patients(config)) return "a site's whole data";
  return privacy_unit(config) == "record" ? "each record"
                                          : fmt::format("each group of rows with one \"{}\"", config[kSplitGroup]);
}

std::string who_adds_noise(const Plan& plan) {
  const Config& config = plan.config();
  const int64_t sharers = privacy::sharers_in(config);
  if (sharers == 1) return "Each site adds all of the noise, and need trust nobody.\n";
  return fmt::format(
      "Under masks the noise on a sum is shared out, so that any {} sites together add all of it. Up to {} may drop "
      "out, and up to {} may tell the server what they know. The server must follow the protocol.{}\n",
      sharers, plan.setup.clients - config[kThreshold], config[kThreshold] - sharers,
      plan.method.private_epochs
          ? " A site's own steps of DP-SGD have all of their noise, since its next step sees them."
          : "");
}

std::string table_of_releases(const Plan& plan) {
  using namespace privacy;
  const Config& config = plan.config();
  const double sites = std::sqrt(static_cast<double>(plan.setup.clients) / static_cast<double>(sharers_in(config)));
  Table table({"release", ">times", ">noise", ">in the sum over all sites"});
  const auto add = [&](const std::string& name, int64_t times, const Release& release, bool summed) {
    table.add({name, std::to_string(times), fmt::format("{:.1f}", release.noise),
               summed ? fmt::format("{:.1f}", release.noise * sites) : ""});
  };
  if (may_survey(plan.setup.type, plan.setup.task)) add("survey", 1, release_for(config, kSurveyShare), true);
  for (const Step& step : plan.protocol.steps) {
    if (step.up.times > 0) add(step.name, step.up.times, release_for(plan.setup, step.up), true);
  }
  std::string training;
  if (plan.method.private_epochs) {
    const Release steps = training_for(config, plan.setup.rounds * plan.method.private_epochs(config));
    add("a site's count", 1, release_for(config, kSamplesShare), false);
    add("step of DP-SGD", steps.times, steps, false);
    training = fmt::format(
        "A step takes each {} with a chance of {}, whatever train.batch is, and clips each gradient to {}.\n",
        privacy_unit(config), steps.sampling, config[kClip]);
  }
  add("scores", 1, release_for(config, kScoresShare), true);
  return fmt::format("{}Noise is a standard deviation, in units of the most that one {} can add.\n{}", table.text(),
                     privacy_unit(config), training);
}

}  // namespace

std::string promise_of(const Config& config) {
  const double epsilon = config[kEpsilon];
  const double delta = config[kDelta];
  return fmt::format(
      "ε = {} at δ = {} protects {}. Somebody who sees all that the server gets, knows all other data, and has even "
      "odds to begin with, tells {} at most {:.1f}% of the time.",
      epsilon, delta, unit_in_words(config),
      protects_patients(config) ? "rightly whether it was in a site's data" : "two versions of it apart",
      std::ceil(1000 * (1 - (1 - delta) / (1 + std::exp(epsilon)))) / 10);
}

std::string explain_privacy(const Plan& plan) {
  const Config& config = plan.config();
  if (!has_noise(config)) return "";
  std::string text =
      config.given(kEpsilon) ? promise_of(config) + '\n' : "There is no budget, so ε is only reported.\n";
  if (has_site_noise(config)) {
    text += fmt::format("Each upload is shortened to {}, and the {} adds noise of deviation {:.3g} to every value.\n",
                        config[kClip], config.name_of(kNoiseAtServer), config[kNoise] * config[kClip]);
  } else {
    text +=
        who_adds_noise(plan) + table_of_releases(plan) +
        "The config and its dictionary are taken to be public, so nothing in them may be drafted from these rows.\n";
  }
  Names covered;
  std::ranges::copy_if(plan.protocol.predictors, std::back_inserter(covered), std::bind_front(&Plan::covers, &plan));
  if (!covered.empty()) text += fmt::format("It covers the predictor {}. ", fmt::join(covered, ", "));
  if (covered.size() < plan.protocol.predictors.size())
    text += "A site's own predictors also see its rows without noise, and are not covered. ";
  text += "A simulation's exact scores are not covered.\n";
  return config[kSeededNoise] ? text + "The noise follows from the seed, so none of this holds.\n" : text;
}

Json guarantee_of(const Plan& plan, const std::string& predictor) {
  const Config& config = plan.config();
  const bool covered = plan.covers(predictor) && config.given(kEpsilon) && !config[kSeededNoise];
  std::string statement;
  if (covered) {
    statement = fmt::format("This model is differentially private for {}, with ε = {} at δ = {}.",
                            unit_in_words(config), config[kEpsilon], config[kDelta]);
  } else if (!plan.covers(predictor)) {
    statement =
        "This model also saw its own site's rows without noise, so no guarantee covers those. Guard it as you would "
        "them.";
  } else {
    statement = config[kSeededNoise] ? "The noise followed from the seed, so no guarantee covers this model."
                                     : "The run had noise and no budget. Its summary has the ε that it spent.";
  }
  return {{"covered", covered},
          {"unit", privacy_unit(config)},
          {"epsilon", config.given(kEpsilon) ? Json(config[kEpsilon]) : Json()},
          {"delta", config[kDelta]},
          {"statement", statement}};
}

}  // namespace medley
