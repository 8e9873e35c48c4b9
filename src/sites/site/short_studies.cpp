// A site's part in a study that only describes, or only evaluates.
#include <numeric>

#include "core/schema.h"
#include "core/text.h"
#include "data/dictionary/departures.h"
#include "data/options.h"
#include "data/privacy_unit.h"
#include "data/reading_options.h"
#include "export/evaluation_sums.h"
#include "federation/plan/guarantee.h"
#include "federation/plan/site_options.h"
#include "privacy/requirements.h"
#include "report/performance/performance_page.h"
#include "sites/other_studies.h"
#include "sites/site/disclosure.h"
#include "sites/site/participation.h"
#include "sites/site/site_budget.h"
#include "study/description/cohort_table.h"
#include "study/description/noisy_sums.h"

namespace medley::sites {
namespace {

class ShortParticipation : public Participation, protected Observer {
 public:
  ShortParticipation(const Joining& joining, const Policy& policy, Unmasked own_figures)
      : joining_(joining), policy_(policy), own_figures_(own_figures) {}

  Names take_warnings() override { return std::exchange(warnings_, {}); }

  void require_allowed() override {
    Protection protection = protection_in(joining_.config);
    protection.masks = policy_.requires_masks();
    protection.shared_noise = has_noise() && sharers() > 1;
    policy_.check_protection(protection);
    require_room_under_cap(joining_, policy_);
    if (holds_back() && joining_.kit.sites < privacy::kFewestToMask)
      policy_.require_release(own_figures_,
                              "the study has too few sites for masks, so this site's own figures would leave");
    for (const Disclosure& message : messages()) policy_.check_schema(message.step, message.schema);
  }

  void disclose(Observer& /*observer*/, std::FILE* out) override {
    fmt::print(out, "Data: {}\n\nWhat would leave this site{}\n{}\n{}", printable(joining_.config[options::kDataPath]),
               holds_back() ? ", only under masks" : "", has_noise() ? "One sum with noise." : in_words(),
               fields_of(messages()));
    if (has_noise())
      fmt::print(out, "{}\n{}", printable(promise_of(joining_.config)), describe_spending(joining_, policy_));
  }

  void begin(PartyFolder& /*folder*/, Console& /*console*/) override {
    if (has_noise()) budget_ = open_budget(joining_, policy_);
    write_own_results();
  }

  ControlMessage attend(const std::string& step, int /*round*/, const ControlMessage& request) override {
    if (step == kFinish) {
      finished_ = true;
      return {};
    }
    const std::vector<Disclosure> declared = messages();
    if (std::ranges::count(declared, step, &Disclosure::step) == 0)
      throw RunError("the server asked for \"{}\", which is no step of this study", step);
    if (budget_) pay_for(privacy::release_for(joining_.config, 1), "a second answer", *budget_);
    ControlMessage reply{.arrays = answer(step, request.arrays)};
    if (holds_back()) reply.facts[kHeldBack] = true;
    return reply;
  }

  std::optional<Json> result() const override { return finished_ ? std::optional(Json::object()) : std::nullopt; }

 protected:
  virtual std::vector<Disclosure> messages() const = 0;
  virtual std::string in_words() const = 0;
  virtual Arrays answer(const std::string& step, const Arrays& down) const = 0;
  virtual void write_own_results() const = 0;

  void warning(const std::string& text) override { warnings_.push_back(text); }
  void note(const std::string& text) override { warnings_.push_back(text); }
  const Joining& joining() const { return joining_; }
  bool has_noise() const { return protects_patients(joining_.config); }
  int64_t sharers() const {
    const bool masked = holds_back() && joining_.kit.sites >= privacy::kFewestToMask;
    return masked ? sharers_under_masks(joining_.config, joining_.kit.sites) : 1;
  }
  bool holds_back() const { return policy_.requires_masks() && !policy_.releases(own_figures_); }
  std::string subject() const { return fmt::format("the study {}, at {}", joining_.kit.study, joining_.kit.name()); }

 private:
  const Joining& joining_;
  const Policy& policy_;
  Unmasked own_figures_;
  Names warnings_;
  std::shared_ptr<privacy::PatientBudget> budget_;  // if there is noise
  bool finished_ = false;
};

class DescribingSite : public ShortParticipation {
 public:
  DescribingSite(const Joining& joining, const Policy& policy)
      : ShortParticipation(joining, policy, Unmasked::kDescription),
        least_(std::max(policy.least_cell_count(), joining.config[options::kLeastCell])),
        own_{.contents = contents_for(joining.config)} {
    Config config = joining.config;
    const Corpus corpus = load_own_data(config);
    for (const std::string& text : corpus.warnings) ShortParticipation::warning(text);
    Rows all(corpus.data->size());
    std::iota(all.begin(), all.end(), 0);
    const auto is_of_samples = [](const description::Variable& variable) {
      return variable.source <= description::Variable::Source::kCategory;
    };
    if (!corpus.preparation->reading.numeric && std::ranges::any_of(own_.contents.variables, is_of_samples))
      throw DataDisagrees("{} is no table, and the study describes columns", config[options::kDataPath]);
    sums_ = own_.contents.sums(corpus, all, description::removed_from(*corpus.preparation, std::nullopt));
    own_.sites = {description::Summary::of(own_.contents, sums_, least_)};
    if (!has_noise()) return;
    privacy::require_fit_data(joining.config, corpus);
    const description::NoisySums noisy(own_.contents, joining.config, sharers());
    noisy_schema_ = noisy.schema();
    sums_ = noisy.of(corpus, all, privacy::Entropy());
  }

 private:
  std::vector<Disclosure> messages() const override {
    if (has_noise()) return {{kDescribe, noisy_schema_}};
    return {{kDescribe, holds_back() ? own_.contents.schema() : description::Summary::schema(own_.contents)}};
  }

  std::string in_words() const override {
    if (holds_back())
      return "The exact counts and sums behind this table. The server sees only their total over several sites.\n" +
             own_.text();
    return fmt::format("This table, in which counts below {} are hidden.\n{}", least_, own_.text());
  }

  Arrays answer(const std::string& /*step*/, const Arrays& /*down*/) const override {
    return holds_back() || has_noise() ? sums_ : own_.sites.front().fields();
  }
  void write_own_results() const override { own_.write(joining().out, subject()); }

  int64_t least_;
  description::CohortTable own_;
  Arrays sums_;  // With noise if the study has it. Its budget lets them leave only once.
  Schema noisy_schema_;
};

class EvaluatingSite : public ShortParticipation {
 public:
  EvaluatingSite(const Joining& joining, const Policy& policy)
      : ShortParticipation(joining, policy, Unmasked::kEvaluation),
        application_(joining.model,
                     {.path = joining.config.path_of(options::kDataPath),
                      .mapping = joining.config[options::kColumnMapping].empty()
                                     ? fs::path()
                                     : joining.config.path_of(options::kColumnMapping),
                      .at_site = true},
                     *this),
        sums_(application_.model()),
        rows_(application_.scored()) {
    if (has_noise()) noisy_.emplace(application_.model(), joining.config, sharers());
  }

 private:
  std::vector<Disclosure> messages() const override {
    if (noisy_) return {{kScore, noisy_->schema()}};
    std::vector<Disclosure> all{{kScore, sums_.first_schema()}};
    if (sums_.has_curves()) all.push_back({kCurveSums, sums_.second_schema()});
    return all;
  }

  std::string in_words() const override {
    return fmt::format(
        "The model's scores on {} rows, as counts and sums, and histograms of its predictions by outcome. A bin may "
        "hold a single "
        "row. Nothing is trained.",
        with_commas(rows_.data.size()));
  }

  Arrays answer(const std::string& step, const Arrays& down) const override {
    if (noisy_) return noisy_->of(rows_);
    if (step == kScore) return sums_.first(rows_);
    check_message(down, {metrics(kCurveSettings, {sums_.settings_size()})}, "the server");
    return sums_.second(rows_, down.at(kCurveSettings).values<double>());
  }

  void write_own_results() const override {
    write_evaluation(application_.evaluation(rows_), joining().out, subject());
  }

  Application application_;
  EvaluationSums sums_;
  ScoredRows rows_;
  std::optional<NoisyEvaluation> noisy_;
};

}  // namespace

std::unique_ptr<Participation> description_at_site(const Joining& joining, const Policy& policy) {
  return std::make_unique<DescribingSite>(joining, policy);
}

std::unique_ptr<Participation> evaluation_at_site(const Joining& joining, const Policy& policy) {
  return std::make_unique<EvaluatingSite>(joining, policy);
}

}  // namespace medley::sites
