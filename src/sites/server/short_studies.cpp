#include "sites/server/short_studies.h"

#include <cmath>

#include "core/schema.h"
#include "export/evaluation_sums.h"
#include "federation/plan/experiment.h"
#include "federation/plan/site_options.h"
#include "privacy/options.h"
#include "records/fields.h"
#include "report/performance/performance_page.h"
#include "report/run/privacy_text.h"
#include "report/wording.h"
#include "sites/folder.h"
#include "sites/other_studies.h"
#include "sites/proposal.h"
#include "sites/server/participants.h"
#include "study/description/cohort_table.h"
#include "study/description/noisy_sums.h"

namespace medley::sites {
namespace {

// The answers to one request.
struct Answers {
  std::map<int, Arrays> own;  // of the sites that send theirs unmasked
  Arrays masked;              // the total of the others', if they are enough
  int64_t masked_sites = 0;
  Names caveats;

  std::string name_of_masked() const { return fmt::format("{} sites under masks", masked_sites); }
  Arrays total() const {
    Arrays all = masked;
    for (const auto& [site, part] : own) add_survey(all, part);
    return all;
  }
};

class ShortStudy {
 public:
  ShortStudy(const Serving& serving, StudyKind kind, Console& console)
      : serving_(serving),
        console_(console),
        papers_(server_papers_in(serving.out), serving.kit, console),
        hub_(serving.kit, serving.listen, link_limits(serving.config, serving.kit.sites), papers_.ledger(),
             console.report()),
        sites_(hub_, serving.kit, serving.config, console) {
    hub_.publish({{"method", name_of(kind)},
                  {"state", "waiting for sites"},
                  {"round", 0},
                  {"rounds", 0},
                  {"settings", shared_settings(serving.config)}});
    console.tell({.name = "listening", .text = "listening on " + Address{serving.listen.host, hub_.port()}.text()});
  }

  std::string run(const std::function<std::string()>& work) try {
    const std::string text = work();
    sites_.finish();
    papers_.ledger().sync();
    return text;
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    hub_.stop(error.what());
    throw;
  }

  // `vet` may throw to turn away a site that sends its own.
  Answers ask(const Parcel& request, const Schema& own, const Schema& masked,
              const std::function<void(const Arrays&)>& vet = {}) {
    Answers answers;
    std::set<int> holding_back;
    sites_.ask(request, [&](int site, const ControlMessage& answer) {
      const bool held_back = answer.facts.contains(kHeldBack);
      check_message(answer.arrays, held_back ? masked : own, "it");
      answers.own.erase(site);
      holding_back.erase(site);
      if (held_back) return static_cast<void>(holding_back.insert(site));
      if (vet) vet(answer.arrays);
      answers.own[site] = answer.arrays;
    });
    const auto has_gone = [&](int site) { return !sites_.present().contains(site); };
    std::erase_if(answers.own, [&](const auto& entry) { return has_gone(entry.first); });
    std::erase_if(holding_back, has_gone);
    // The difference of two totals over other sites would be one site's own.
    if (!answered_.empty() && answered_ != sites_.present())
      throw RunError("a site has left between two steps. Start the server and the sites again");
    if (std::exchange(answered_, sites_.present()).empty()) answers.caveats = sites_.tell_of_absent(".");
    if (holding_back.empty()) return answers;
    if (std::ssize(holding_back) >= mask_threshold(serving_.config, serving_.kit.sites)) {
      answers.masked = sites_.masked_total(holding_back, zeros_for(masked));
      answers.masked_sites = std::ssize(holding_back);
      return answers;
    }
    Names names;
    for (const int site : holding_back) names.push_back(name_of_site(site));
    answers.caveats.push_back(
        fmt::format("The figures leave out {}: the sites that keep their own are too few for a masked sum.",
                    report::list_of(names)));
    console_.warning(answers.caveats.back());
    return answers;
  }

  std::string name_of_site(int site) const { return Kit::name_of(site, serving_.kit.names); }

 private:
  const Serving& serving_;
  Console& console_;
  PartyFolder papers_;
  Hub hub_;
  Participants sites_;
  std::set<int> answered_;
};

int64_t sharers_if_masked(const Serving& serving) {
  return serving.kit.sites < privacy::kFewestToMask ? 1 : sharers_under_masks(serving.config, serving.kit.sites);
}

void describe_exactly(const Serving& serving, ShortStudy& study, description::CohortTable& table) {
  using description::Summary;
  const description::Contents& contents = table.contents;
  const Answers answers = study.ask(ControlMessage().as_request(kDescribe), Summary::schema(contents),
                                    contents.schema(), [&](const Arrays& fields) { Summary::from(contents, fields); });
  for (const auto& [site, fields] : answers.own)
    table.sites.emplace_back(Summary::from(contents, fields)).name = study.name_of_site(site);
  if (answers.masked_sites > 0)
    table.sites.emplace_back(Summary::of(contents, answers.masked, serving.config[options::kLeastCell])).name =
        answers.name_of_masked();
  table.caveats = answers.caveats;
}

void describe_with_noise(const Serving& serving, ShortStudy& study, description::CohortTable& table) {
  const description::NoisySums alone(table.contents, serving.config);
  const description::NoisySums shared(table.contents, serving.config, sharers_if_masked(serving));
  const Answers answers = study.ask(ControlMessage().as_request(kDescribe), alone.schema(), shared.schema());
  for (const auto& [site, part] : answers.own) alone.add_to(table, study.name_of_site(site), part, 1);
  if (answers.masked_sites > 0) shared.add_to(table, answers.name_of_masked(), answers.masked, answers.masked_sites);
  table.caveats = answers.caveats;
}

std::string evaluate_with_noise(const Serving& serving, ShortStudy& study, const Exported& model) {
  const Config& config = serving.config;
  const NoisyEvaluation alone(model, config);
  const NoisyEvaluation shared(model, config, sharers_if_masked(serving));
  const Answers answers = study.ask(ControlMessage().as_request(kScore), alone.schema(), shared.schema());
  if (answers.total().empty()) throw RunError("there is nothing to evaluate on. {}", fmt::join(answers.caveats, " "));
  Tensor total = shared.values(answers.masked_sites > 0 ? answers.masked : zeros_for(shared.schema()));
  for (const auto& [site, part] : answers.own) total += alone.values(part);
  const Named<Figure> scores = alone.measures(
      total, std::hypot(alone.deviation(std::ssize(answers.own)), shared.deviation(answers.masked_sites)));
  Json json = Fields::written(scores);
  json["privacy"] = {
      {"unit", privacy_unit(config)}, {"epsilon", config[options::kEpsilon]}, {"delta", config[options::kDelta]}};
  write_atomically(serving.out / "evaluation.json", json_text(json, 1));
  return report::capitalised(report::describe_noisy_scores(model.origin.value("predictor", "model's"), scores)) + ".\n";
}

}  // namespace

std::string serve_description(const Serving& serving, Console& console) {
  description::CohortTable table{.contents = contents_for(serving.config)};
  ShortStudy study(serving, StudyKind::kDescription, console);
  return study.run([&] {
    (protects_patients(serving.config) ? describe_with_noise : describe_exactly)(serving, study, table);
    if (table.sites.empty()) throw RunError("there is nothing to describe. {}", fmt::join(table.caveats, " "));
    table.write(serving.out, "the study " + serving.kit.study);
    return table.text();
  });
}

std::string serve_evaluation(const Serving& serving, const fs::path& model, Console& console) {
  const Exported exported = read_export(model);
  const EvaluationSums sums(exported);
  ShortStudy study(serving, StudyKind::kEvaluation, console);
  return study.run([&] {
    if (protects_patients(serving.config)) return evaluate_with_noise(serving, study, exported);
    const Answers first = study.ask(ControlMessage().as_request(kScore), sums.first_schema(), sums.first_schema());
    if (first.total().empty()) throw RunError("there is nothing to evaluate on. {}", fmt::join(first.caveats, " "));
    Numbers settings;
    Answers second;
    if (sums.has_curves()) {
      settings = sums.settings(first.total());
      second = study.ask(ControlMessage{.arrays = {{kCurveSettings, Array::from(settings)}}}.as_request(kCurveSums),
                         sums.second_schema(), sums.second_schema());
    }
    ModelEvaluation found = sums.evaluation(first.total(), second.total(), settings);
    if (found.performance) {
      for (const auto& [site, own] : second.own)
        sums.add_site(study.name_of_site(site), own, settings, *found.performance);
      std::ranges::copy(first.caveats, std::back_inserter(found.performance->caveats));
    }
    write_evaluation(found, serving.out, "the study " + serving.kit.study);
    return found.performance ? describe_performance(*found.performance) : found.json();
  });
}

}  // namespace medley::sites
