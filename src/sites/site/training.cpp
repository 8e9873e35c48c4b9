// A site's part in a study that trains.
#include "core/text.h"
#include "data/fitting/preprocessing.h"
#include "export/from_run.h"
#include "federation/client/client_host.h"
#include "federation/client/evaluation.h"
#include "federation/client/performance_sums.h"
#include "federation/coefficients.h"
#include "federation/server/metrics.h"
#include "privacy/options.h"
#include "records/fields.h"
#include "records/performance.h"
#include "report/performance/performance_page.h"
#include "sites/expectation.h"
#include "sites/site/disclosure.h"
#include "sites/site/participation.h"
#include "sites/site/saved_predictors.h"
#include "sites/site/site.h"
#include "sites/site/site_budget.h"
#include "sites/site/states.h"

namespace medley::sites {
namespace {

constexpr const char* kBegun = "begun.json";
constexpr const char* kHasSaved = "has_saved";
constexpr const char* kStatesFolder = "checkpoints";

// An answer that fits a schema, and says nothing.
Arrays blank(const Schema& schema) {
  Arrays fields;
  for (const Field& field : schema) {
    Shape shape;
    for (const Extent& side : field.shape) shape.push_back(side.bounded ? 0 : side.size);
    std::ranges::fill((fields[field.name] = Array(field.dtype, shape)).bytes(), std::byte{0});
  }
  return fields;
}

class TrainingSite : public Participation {
 public:
  TrainingSite(const Joining& joining, const Policy& policy, const Methods& methods)
      : joining_(joining),
        policy_(policy),
        methods_(methods),
        index_(joining.kit.party),
        withheld_(joining.config, policy),
        site_data_(joining.config, methods, joining.kit, joining.rehearsal) {}

  Names take_warnings() override { return site_data_.take_warnings(); }

  void require_allowed() override {
    require_allowed_to_join(joining_, site_data_, policy_);
    if (!may_be("data_sha256", site_data_.fingerprint()))
      throw InputError("this is not the data, or not the split of it, that the site in {} began with",
                       joining_.out.string());
  }

  void disclose(Observer& observer, std::FILE* out) override {
    const Experiment experiment = site_data_.experiment(site_data_.presumed_agreement());
    for (const std::string& note : experiment.corpus.preparation->notes) observer.note("note: " + note);
    for (const std::string& warning : take_warnings()) observer.warning(warning);
    if (const auto warning = old_kit_warning(joining_, policy_)) observer.warning(*warning);
    print_disclosures(joining_, site_data_, experiment, policy_, out);
    for (const Disclosure& message : disclosures(experiment, index_, withheld_))
      policy_.check_schema(message.step, message.schema);
  }

  void require_fit(const Json& status) override {
    if (status.contains("expected")) {
      try {
        Expectation::from(status.at("expected")).add(survey());
      } catch (const InputError& error) {
        throw InputError("the server would turn {} away: {}", joining_.kit.name(), error.what());
      }
    }
    if (status.contains("public_sha256")) site_data_.require_public_data(status.at("public_sha256"));
  }

  void begin(PartyFolder& folder, Console& console) override {
    folder_ = &folder;
    console_ = &console;
    states_ = std::make_unique<States>(folder.path() / kStatesFolder, folder.secret(), withheld_.state);
    remember("data_sha256", site_data_.fingerprint());
    if (protects_patients(joining_.config)) budget_ = open_budget(joining_, policy_);
    if (const auto warning = old_kit_warning(joining_, policy_)) console.warning(*warning);
  }

  ControlMessage attend(const std::string& step, int round, const ControlMessage& request) override {
    const Json& facts = request.facts;
    if (step == kSurvey) require_settings(joining_.config, methods_, facts.at("settings"), "the server");
    if ((step == kSurvey || step == kNoisySurvey || step == kEnrol) && facts.contains("columns"))
      site_data_.conform(Layout::from(facts));
    if (step == kSurvey) return survey();
    if (step == kNoisySurvey && budget_) return noisy_survey();
    if (step == kEnrol) return {enrolment(request).json()};
    if (step == kSave) return {save(round, request)};
    if (step == kAgree) {
      agree(request);
    } else if (step == kRestore) {
      state_ = states_->find(facts.at("state"));
      host().store().restore(index_, state_);
    } else if (step == kFinish) {
      finish(round, request);
    } else {
      throw RunError("the server asked for \"{}\", which is no step", step);
    }
    return {};
  }

  std::string work(const wire::Request& heading, const std::string& bytes,
                   const std::vector<uint8_t>& mask_seed) override {
    std::string reply = host().handle(index_, bytes, nullptr, mask_seed);
    const std::string evaluation = wire::evaluation_behind(heading.step);
    if (evaluation == heading.step) return own_figures(wire::decode_request(bytes), std::move(reply));
    if (evaluation.empty()) model_.reset();
    if (policy_.least_samples() == 1 && !withheld_.losses) return reply;
    wire::Response response = wire::decode_response(reply);
    if (withheld_.losses) response.report.clear();
    if (policy_.least_samples() > 1) {
      const int stage = experiment_->schedule.stage(index_, heading.round, heading.pass);
      const Schema& schema = std::ranges::find(disclosures_, heading.step, &Disclosure::step)->schema;
      const std::vector<int64_t> histogram =
          experiment_->training_data(index_, stage, stage).histogram(experiment_->setup.classes);
      response.up = policy_.without_rare_prototypes(std::move(response.up), schema, histogram);
    }
    return wire::encode(response);
  }

  std::optional<Json> result() const override { return result_; }

 private:
  Json begun() const {
    Json facts{{"format", kSiteFormat}};
    if (const fs::path path = joining_.out / kBegun; fs::exists(path))
      read_versioned(path, kSiteFormat, [&](const Json& json) { facts = json; });
    return facts;
  }

  // Once the site has saved a state, or as a stateless one a round, what it began with may not change.
  bool may_be(const char* key, const std::string& value) const {
    const Json facts = begun();
    const fs::path states = joining_.out / kStatesFolder;
    return facts.value(key, Json()) == value ||
           (!facts.contains(kHasSaved) && (!fs::exists(states) || fs::is_empty(states)));
  }

  void remember(const char* key, const std::string& value) const {
    Json facts = begun();
    if (std::exchange(facts[key], value) != value) write_atomically(joining_.out / kBegun, json_text(facts, 1));
  }

  ControlMessage survey() const {
    ControlMessage reply{
        .facts = {{"classes", site_data_.class_names()}, {"shape", site_data_.fixed_shape()}},
        .arrays = protects_patients(joining_.config) ? zeros_for(site_data_.survey_schema()) : site_data_.survey()};
    reply.facts.update(site_data_.layout().json());
    if (!masks_survey(joining_.config)) return reply;
    const ClientSummary own = site_data_.sample_counts();
    reply.arrays[kSampleCounts] = Array::from(Rows{own.train_samples, own.validation_samples});
    reply.facts[kHeldBack] = true;
    return reply;
  }

  ControlMessage noisy_survey() {
    const privacy::NoisySurvey noisy = site_data_.noisy_survey();
    pay_for(noisy.release(), "another survey", *budget_);
    ControlMessage reply{.arrays = noisy.of(site_data_.training_rows(), privacy::Entropy())};
    if (joining_.config[options::kSecureSum]) reply.facts[kHeldBack] = true;
    return reply;
  }

  Description enrolment(const ControlMessage& request) {
    Description description = site_data_.describe(request.facts.at("classes"), request.arrays);
    if (withheld_.strict || withheld_.all) description.data_summary.rarity.clear();
    if (!withheld_.samples || withheld_.all) return description;
    description.data_summary.clients = {ClientSummary()};
    description.withholds_samples = true;
    return description;
  }

  // Keeps what an answer to a step of evaluation says of this site, and returns what may leave in its place.
  std::string own_figures(const wire::Request& request, std::string reply) {
    const Arrays answer = wire::decode_response(reply).up;
    if (request.step == wire::kEvaluate) {
      model_ = request.down;
      own_scores_ = scores_of(read_counts(answer, *experiment_), *experiment_).test;
      if (withheld_.evaluation && own_scores_.headline().second)
        console_->note(describe_headline(own_scores_) + ", which stays at this site");
    } else if (request.step == kPerformance && !answer.empty()) {
      write_performance(performance_from(*experiment_, answer.at(kEvaluationSums).values<double>(),
                                         request.down.at(kSettingsField).values<double>(), request.round),
                        joining_.out);
    }
    if (withheld_.all) return wire::encode(wire::Response{.up = blank(evaluation_schema(*experiment_))});
    if (withheld_.evaluation) return wire::encode(wire::Response{.skipped = wire::kWithheld});
    // A histogram has bins of single samples.
    if (request.step != wire::kEvaluate && policy_.least_samples() > 1) return wire::encode(wire::Response{});
    return reply;
  }

  ClientHost& host() {
    if (!host_) throw RunError("the server asked for work before anything was agreed");
    return *host_;
  }

  void agree(const ControlMessage& memo) {
    const std::string hash = memo.as_request(kAgree).sha256;
    if (host_ && hash == agreed_) return;
    host_.reset();
    const Agreement agreement = Agreement::from(memo, joining_.kit.sites);
    require_settings(joining_.config, methods_, agreement.settings, "the server");
    if (!may_be("run", agreement.run)) {
      throw InputError(
          "the server has begun a new run, and {} holds this site's model from another. Choose another --out",
          joining_.out.string());
    }
    remember("run", agreement.run);
    experiment_ = std::make_unique<Experiment>(site_data_.experiment(agreement));
    disclosures_ = disclosures(*experiment_, index_, withheld_);
    for (const Disclosure& message : disclosures_) policy_.check_schema(message.step, message.schema);
    const std::string& disclosure = experiment_->protocol.disclosure;
    if (!disclosure.empty() && !joining_.config[options::kSecureSum]) console_->warning(disclosure);
    SavedPredictors(joining_.out).begin(*experiment_, agreement, index_);
    host_ = std::make_unique<ClientHost>(*experiment_, StoreOptions{.folder = states_->folder()}, budget_);
    agreed_ = hash;
    console_->note(fmt::format("{}: {} with {}, on {} training samples{}", joining_.kit.name(),
                               experiment_->method.name, experiment_->setup.network_of(index_).name(),
                               with_commas(train_samples()),
                               joining_.rehearsal ? " (a rehearsal on its share of the config's data)" : ""));
  }

  int64_t train_samples() const { return experiment_->training_data(index_).size(); }

  // A server that could go back to the middle of a masked sum could ask for both of a site's secrets.
  void forget_masks() {
    Arrays state = host().state_of(index_);
    if (std::erase_if(state, [](const auto& entry) { return entry.first.starts_with("method/masking/"); }) == 0) return;
    host().store().use(index_, ClientStore::Use::kChange,
                       [&](ClientState& self) { self = ClientState::restored(*experiment_, index_, state); });
  }

  // The request names the states and the rounds of the server's checkpoints, to which it may go back.
  Json save(int round, const ControlMessage& request) {
    fs::remove(joining_.out / kSiteSummary);
    if (joining_.config[options::kSecureSum]) forget_masks();
    host().store().set_saved_round(round - 1);
    const SavedState saved = host().store().save(index_);
    if (saved != state_) states_->make_durable(saved);
    folder_->ledger().sync();
    if (!request.arrays.empty() || experiment_->protocol.for_evaluation.empty()) model_ = request.arrays;
    const SavedPredictors predictors(joining_.out);
    if (const std::optional<Arrays> model = std::exchange(model_, std::nullopt)) predictors.save(round, saved, *model);
    predictors.keep_only(round, request.facts.value("rounds", std::vector<int>()));
    Names keep = request.facts.at("keep");
    keep.insert(keep.end(), {states_->token_of(state_), states_->token_of(saved)});
    states_->keep_only(keep);
    if (experiment_->method.stateless) remember(kHasSaved, "yes");
    if (round > 0) fs::remove_all(joining_.out / Pretraining::kFolder);
    state_ = saved;
    console_->tell({.name = "round", .text = fmt::format("{} has saved round {}", joining_.kit.name(), round)});
    return {{"state", states_->token_of(saved)}, {"samples", withheld_.samples ? 0 : train_samples()}};
  }

  // A model that cannot be exported, as one that has diverged, is still in the state file.
  void export_model(int rounds, const Arrays& down) {
    const Experiment& plan = *experiment_;
    const fs::path path = joining_.out / kModelFolder;
    fs::remove_all(path);
    try {
      host().store().use(index_, ClientStore::Use::kRead, [&](const ClientState& self) {
        write_export(exported_from(plan, preprocessing_of(plan.corpus, index_), index_, rounds,
                                   self.half->predictors(Message(down), self.model), joining_.out),
                     path, [&](const std::string& text) { console_->warning(text); });
      });
    } catch (const InputError& error) {
      console_->warning(fmt::format("the site's model was not exported: {}", error.what()));
    }
  }

  void finish(int rounds, const ControlMessage& request) {
    host();
    const Experiment& plan = *experiment_;
    check_message(request.arrays, schema_for(plan.protocol.for_evaluation, plan.setup.network_of(index_).name()),
                  "the server");
    export_model(rounds, request.arrays);
    write_coefficients(plan, plan.corpus, Message(request.arrays), joining_.out, *console_);
    if (find_performance(joining_.out) || find_coefficients(joining_.out))
      write_performance_page(joining_.out,
                             fmt::format("{} at {}, on its own test samples", plan.method.name, joining_.kit.name()));
    if (!request.facts.at("accuracy").is_null()) own_scores_.accuracy = request.facts.at("accuracy").get<double>();
    result_ = {{"format", kSiteFormat},
               {"site", joining_.kit.name()},
               {"rounds", rounds},
               {"digest", request.facts.at("digest").get<std::string>()},
               {"accuracy", Fields::written(own_scores_.accuracy)},
               {"measures", Fields::written(own_scores_.measures)},
               {"state", state_.file.empty() ? Json() : Json("checkpoints/" + state_.file)}};
    write_atomically(joining_.out / kSiteSummary, json_text(*result_, 1));
  }

  const Joining& joining_;
  const Policy& policy_;
  const Methods& methods_;
  int index_;
  Withheld withheld_;
  SiteData site_data_;

  PartyFolder* folder_ = nullptr;
  Console* console_ = nullptr;
  std::unique_ptr<States> states_;
  std::shared_ptr<privacy::PatientBudget> budget_;  // if the study protects patients

  std::string agreed_;
  std::unique_ptr<Experiment> experiment_;
  std::vector<Disclosure> disclosures_;
  std::unique_ptr<ClientHost> host_;
  SavedState state_;             // as last saved or restored
  std::optional<Arrays> model_;  // what the server sent for evaluation, if no step has come since
  SetScores own_scores_;         // on its test samples
  std::optional<Json> result_;
};

}  // namespace

std::unique_ptr<Participation> training_at_site(const Joining& joining, const Policy& policy, const Methods& methods) {
  return std::make_unique<TrainingSite>(joining, policy, methods);
}

}  // namespace medley::sites
