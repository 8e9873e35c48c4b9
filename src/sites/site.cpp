#include "sites/site.h"

#include "core/text.h"
#include "core/threads/parallel.h"
#include "core/threads/thread_pool.h"
#include "export/from_run.h"
#include "federation/client/client_host.h"
#include "federation/client/evaluation.h"
#include "federation/client/performance_sums.h"
#include "federation/coefficients.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "federation/server/metrics.h"
#include "privacy/options.h"
#include "records/fields.h"
#include "records/performance.h"
#include "report/performance/performance_page.h"
#include "sites/folder.h"
#include "sites/states.h"
#include "transport/spoke.h"

namespace medley::sites {
namespace {

constexpr int kSiteFormat = 1;
constexpr const char* kBegun = "begun.json";
constexpr const char* kHasSaved = "has_saved";
constexpr const char* kSummary = "summary.json";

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

class Site {
 public:
  Site(const Joining& joining, const Methods& methods, Console& console)
      : joining_(joining),
        methods_(methods),
        console_(console),
        index_(joining.kit.party),
        discreet_(protection_in(joining.config).noise),
        folder_(joining.out, joining.kit, console),
        policy_(joining.kit.folder / Kit::kPolicy),
        site_data_(joining.config, methods, joining.kit, joining.rehearsal),
        states_(folder_.path() / "checkpoints", discreet_ ? folder_.secret() : "") {
    site_data_.require_allowed(policy_);
    for (const std::string& warning : site_data_.take_warnings()) console.warning(warning);
    if (!stays("data_sha256", site_data_.fingerprint())) {
      throw InputError("this is not the data, or not the split of it, that the site in {} began with",
                       folder_.path().string());
    }
  }

  Json run() {
    const Config& config = joining_.config;
    adopt_numerics(config);
    set_pool_size(available_cores());
    Spoke::Settings settings{.route = joining_.route,
                             .instance = folder_.instance(),
                             .limits = link_limits(config, joining_.kit.sites),
                             .patience_seconds = config[options::kReconnectSeconds]};
    // A site that has finished looks only once for a server that wants more rounds.
    const fs::path summary = folder_.path() / kSummary;
    settings.dial_once = fs::exists(summary);
    settings.before_sending = [this](const Parcel& reply) {
      policy_.check_bytes(reply.label, std::ssize(*reply.bytes), folder_.ledger().totals().bytes_sent);
    };
    Spoke spoke(joining_.kit, settings, folder_.ledger(), console_.report());
    try {
      while (!result_) serve(spoke, spoke.next());
      spoke.leave();
    } catch (const Unreachable&) {
      if (!fs::exists(summary)) throw;
      read_versioned(summary, kSiteFormat, [&](const Json& json) { result_ = json; });
    }
    folder_.ledger().sync();
    return result_.value_or(Json());
  }

 private:
  // Once the site has saved a state, or as a stateless one a round, `key` may not change. Until then its newest value
  // is written down.
  bool stays(const char* key, const std::string& value) const {
    const fs::path path = folder_.path() / kBegun;
    Json begun{{"format", kSiteFormat}};
    if (fs::exists(path)) read_versioned(path, kSiteFormat, [&](const Json& json) { begun = json; });
    if (begun.value(key, Json()) == value) return true;
    if (!fs::is_empty(states_.folder()) || begun.contains(kHasSaved)) return false;
    begun[key] = value;
    write_atomically(path, json_text(begun, 1));
    return true;
  }

  // The only way out of the site.
  void serve(Spoke& spoke, const Spoke::Request& request) {
    const std::string& bytes = *request.parcel.bytes;
    const wire::Request heading = wire::decode_heading(bytes);
    std::string reply = heading.step.starts_with("site/") ? attend(wire::decode_request(bytes)) : work(heading, bytes);
    if (!request.wants_reply) return;
    spoke.answer(request, Parcel(label_of(heading), std::move(reply)));
  }

  std::string work(const wire::Request& heading, const std::string& bytes) {
    std::string reply = host().handle(index_, bytes);
    if (wire::evaluation_behind(heading.step) == heading.step)
      return own_figures(wire::decode_request(bytes), std::move(reply));
    if (policy_.least_samples() == 1) return reply;
    const int stage = experiment_->schedule.stage(index_, heading.round, heading.pass);
    const Schema& schema = std::ranges::find(disclosures_, heading.step, &Disclosure::step)->schema;
    wire::Response response = wire::decode_response(reply);
    const std::vector<int64_t> histogram =
        experiment_->training_data(index_, stage, stage).histogram(experiment_->setup.classes);
    response.up = policy_.without_rare_prototypes(std::move(response.up), schema, histogram);
    return wire::encode(response);
  }

  // Keeps what an answer to a step of evaluation says of this site, and returns what may leave in its place.
  std::string own_figures(const wire::Request& request, std::string reply) {
    const Arrays answer = wire::decode_response(reply).up;
    const bool withheld = wire::may_mask_evaluation(joining_.config) && !policy_.releases_evaluation();
    if (request.step == wire::kEvaluate) {
      own_scores_ = scores_of(read_counts(answer, *experiment_), *experiment_).test;
      if ((discreet_ || withheld) && own_scores_.headline().second)
        console_.note(describe_headline(own_scores_) + ", which stays at this site");
    } else if (request.step == kPerformance && !answer.empty()) {
      write_performance(performance_from(*experiment_, answer.at(kEvaluationSums).values<double>(),
                                         request.down.at(kSettingsField).values<double>(), request.round),
                        folder_.path());
    }
    if (discreet_) return wire::encode(wire::Response{.up = blank(evaluation_schema(*experiment_))});
    if (withheld) return wire::encode(wire::Response{.skipped = wire::kWithheld});
    // A histogram has bins of single samples.
    if (request.step != wire::kEvaluate && policy_.least_samples() > 1) return wire::encode(wire::Response{});
    return reply;
  }

  ClientHost& host() {
    if (!host_) throw RunError("the server asked for work before anything was agreed");
    return *host_;
  }

  std::string attend(const wire::Request& request) try {
    const ControlMessage memo = ControlMessage::from(request.down);
    ControlMessage reply;
    if (request.step == kSurvey) {
      require_settings(joining_.config, methods_, memo.facts.at("settings"), "the server");
      if (memo.facts.contains("columns")) site_data_.conform(Layout::from(memo.facts));
      reply = {.facts = {{"classes", site_data_.class_names()}}, .arrays = site_data_.survey()};
      reply.facts.update(site_data_.layout().json());
    } else if (request.step == kEnrol) {
      if (memo.facts.contains("columns")) site_data_.conform(Layout::from(memo.facts));
      reply.facts = site_data_.describe(memo.facts.at("classes"), memo.arrays).json();
    } else if (request.step == kAgree) {
      agree(memo);
    } else if (request.step == kRestore) {
      state_ = states_.find(memo.facts.at("state"));
      host().store().restore(index_, state_);
    } else if (request.step == kSave) {
      reply.facts = save(request.round, memo.facts.at("keep"));
    } else if (request.step == kFinish) {
      export_model(request.round, memo.arrays);
      write_coefficients(*experiment_, Message(memo.arrays), folder_.path(), console_);
      write_own_report();
      finish(request.round, memo.facts);
    } else {
      throw RunError("the server asked for \"{}\", which is no step", request.step);
    }
    return wire::encode(wire::Response{.up = reply.fields()});
  } catch (const Json::exception& error) {
    throw RunError("the server's message for {} is malformed: {}", request.step, error.what());
  }

  void agree(const ControlMessage& memo) {
    const std::string hash = memo.as_request(kAgree).sha256;
    if (host_ && hash == agreed_) return;
    host_.reset();
    const Agreement agreement = Agreement::from(memo, joining_.kit.sites);
    require_settings(joining_.config, methods_, agreement.settings, "the server");
    if (!stays("run", agreement.run)) {
      throw InputError(
          "the server has begun a new run, and {} holds this site's model from another. Choose another --out",
          folder_.path().string());
    }
    experiment_ = std::make_unique<Experiment>(site_data_.experiment(agreement));
    for (const std::string& warning : site_data_.take_warnings()) console_.warning(warning);
    disclosures_ = disclosures(*experiment_, index_);
    for (const Disclosure& message : disclosures_) policy_.check_schema(message.step, message.schema);
    const std::string& disclosure = experiment_->protocol.disclosure;
    if (!disclosure.empty() && !joining_.config[options::kSecureSum]) console_.warning(disclosure);
    host_ = std::make_unique<ClientHost>(*experiment_, StoreOptions{.folder = states_.folder()});
    agreed_ = hash;
    console_.note(fmt::format("{}: {} with {}, on {} training samples{}", joining_.kit.name(), experiment_->method.name,
                              experiment_->setup.network_of(index_).name(), with_commas(train_samples()),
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

  // `keep` are the states that the server's checkpoints name, and to which it may go back.
  Json save(int round, Names keep) {
    fs::remove(folder_.path() / kSummary);
    if (joining_.config[options::kSecureSum]) forget_masks();
    host().store().set_saved_round(round - 1);
    const SavedState saved = host().store().save(index_);
    if (saved != state_) states_.make_durable(saved);
    folder_.ledger().sync();
    keep.insert(keep.end(), {states_.token_of(state_), states_.token_of(saved)});
    states_.keep_only(keep);
    if (experiment_->method.stateless) stays(kHasSaved, "yes");
    state_ = saved;
    console_.tell({.name = "round", .text = fmt::format("{} has saved round {}", joining_.kit.name(), round)});
    return {{"state", states_.token_of(saved)}, {"samples", discreet_ ? 0 : train_samples()}};
  }

  // A model that cannot be exported, as one that has diverged, is still in the state file.
  void export_model(int rounds, const Arrays& down) {
    ClientStore& store = host().store();
    const Plan& plan = *experiment_;
    check_message(down, schema_for(plan.protocol.for_evaluation, plan.setup.network_of(index_).name()), "the server");
    const fs::path path = folder_.path() / kModelFolder;
    fs::remove_all(path);
    try {
      store.use(index_, ClientStore::Use::kRead, [&](const ClientState& self) {
        write_export(exported_from(*experiment_, index_, rounds, self.half->predictors(Message(down), self.model),
                                   folder_.path()),
                     path);
      });
    } catch (const InputError& error) {
      console_.warning(fmt::format("the site's model was not exported: {}", error.what()));
    }
  }

  void write_own_report() const {
    if (!find_performance(folder_.path()) && !find_coefficients(folder_.path())) return;
    write_performance_page(folder_.path(), fmt::format("{} at {}, on its own test samples", experiment_->method.name,
                                                       joining_.kit.name()));
  }

  void finish(int rounds, const Json& facts) {
    if (!facts.at("accuracy").is_null()) own_scores_.accuracy = facts.at("accuracy").get<double>();
    result_ = {{"format", kSiteFormat},
               {"site", joining_.kit.name()},
               {"rounds", rounds},
               {"digest", facts.at("digest").get<std::string>()},
               {"accuracy", Fields::written(own_scores_.accuracy)},
               {"measures", Fields::written(own_scores_.measures)},
               {"state", state_.file.empty() ? Json() : Json("checkpoints/" + state_.file)}};
    write_atomically(folder_.path() / kSummary, json_text(*result_, 1));
  }

  const Joining& joining_;
  const Methods& methods_;
  Console& console_;
  int index_;
  bool discreet_;       // Under noise, nothing else that follows from the data may leave.
  PartyFolder folder_;  // First, so that its log has whatever is wrong with the rest.
  Policy policy_;
  SiteData site_data_;
  States states_;

  std::string agreed_;
  std::unique_ptr<Experiment> experiment_;
  std::vector<Disclosure> disclosures_;
  std::unique_ptr<ClientHost> host_;
  SavedState state_;      // as last saved or restored
  SetScores own_scores_;  // on its test samples
  std::optional<Json> result_;
};

}  // namespace

std::vector<Disclosure> disclosures(const Plan& plan, int site) {
  std::vector<Disclosure> all;
  for (const Step& step : wire::all_steps(plan)) {
    Schema schema = schema_for(step.up.schema, plan.setup.network_of(site).name());
    std::ranges::copy(wire::report_schema(step), std::back_inserter(schema));
    all.push_back({.step = step.name, .schema = std::move(schema)});
  }
  return all;
}

Json join(const Joining& joining, const Methods& methods, Console& console) {
  console.watch_expiry(joining.kit, joining.kit.credentials());  // before the data, which may take long
  return Site(joining, methods, console).run();
}

}  // namespace medley::sites
