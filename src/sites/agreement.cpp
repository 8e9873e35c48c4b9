#include "sites/agreement.h"

#include "data/dictionary/departures.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "data/tables/conditions.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "formats/arrays/safetensors.h"
#include "graph/file.h"
#include "privacy/allocation.h"
#include "privacy/options.h"
#include "privacy/protection.h"

namespace medley::sites {
namespace {

constexpr int kAgreementFormat = 1;
constexpr const char* kFacts = "facts";
constexpr const char* kAgreementFile = "agreement.safetensors";
constexpr std::string_view kArrayPrefix = "arrays/";
constexpr int64_t kMostSamples = int64_t{1} << 32U;

bool is_shared(const std::string& key, const std::string& method) {
  for (const Declaration* option :
       Declarations{&options::kMostClasses, &options::kMean, &options::kDeviation, &options::kPublicLimit,
                    &options::kFeatures, &options::kCut, &options::kCommonStart, &options::kMeasures, &options::kMethod,
                    &options::kTask, &options::kReference, &options::kInteractions, &options::kCurves,
                    &options::kSubgroups, &options::kLeaveOut}) {
    if (key == option->key) return true;
  }
  if (key.starts_with("method.")) return key.starts_with("method." + method + '.') && !key.ends_with(".generator");
  constexpr std::array kOwn{"preset",    "rounds",   "data.",  "split.",    "model.",
                            "evaluate.", "runtime.", "sites.", "aggregate."};
  return std::ranges::none_of(kOwn, [&](const char* prefix) { return key.starts_with(prefix); });
}

int64_t number_in(const Json& json, int64_t most) {
  if (!json.is_number_integer() || json < 0 || json > most) throw InputError("a number in the message is out of range");
  return json;
}

std::string describe(const SampleType& type) {
  constexpr std::array kKinds{"images", "rows", "windows", "texts"};
  return fmt::format("{} of {}", kKinds[static_cast<size_t>(type.modality)], fmt::join(type.shape, "×"));
}

Json summary_json(const DataSummary& data_summary) {
  Json samples = Json::array();
  for (const ClientSummary& site : data_summary.clients)
    samples.push_back({site.train_samples, site.validation_samples});
  Json json{{"modality", static_cast<int>(data_summary.type.modality)},
            {"shape", data_summary.type.shape},
            {"vocabulary", data_summary.type.vocabulary},
            {"images", data_summary.images},
            {"own_tests", data_summary.own_tests},
            {"corrupted_tests", data_summary.corrupted_tests},
            {"rarity", data_summary.rarity},
            {"samples", samples}};
  if (const std::optional<ClientSummary>& all = data_summary.pooled)
    json["pooled"] = {all->train_samples, all->validation_samples};
  if (data_summary.task == TaskKind::kClassification) return json;
  json["task"] = static_cast<int>(data_summary.task);
  json["target"] = {data_summary.target_scale.mean, data_summary.target_scale.deviation};
  return json;
}

DataSummary summary_from(const Json& json, const Names& classes, int sites) {
  DataSummary data_summary{
      .type = {.modality = static_cast<Modality>(number_in(json.at("modality"), static_cast<int>(Modality::kText))),
               .vocabulary = number_in(json.at("vocabulary"), kMaxSampleValues)},
      .class_names = classes,
      .images = json.at("images"),
      .own_tests = json.at("own_tests"),
      .corrupted_tests = json.at("corrupted_tests")};
  if (json.contains("task")) {
    data_summary.task = static_cast<TaskKind>(number_in(json.at("task"), static_cast<int>(TaskKind::kSurvival)));
    data_summary.target_scale = {json.at("target").at(0), json.at("target").at(1)};
  }
  if (json.contains("pooled")) {
    data_summary.pooled = {.train_samples = number_in(json["pooled"].at(0), kMostSamples),
                           .validation_samples = number_in(json["pooled"].at(1), kMostSamples)};
  }
  for (const Json& side : json.at("shape")) data_summary.type.shape.push_back(number_in(side, kMaxSampleValues));
  for (const Json& rank : json.at("rarity")) data_summary.rarity.push_back(number_in(rank, 2));
  for (const Json& counts : json.at("samples")) {
    data_summary.clients.push_back({.name = Kit::name_of(static_cast<int>(data_summary.clients.size())),
                                    .train_samples = number_in(counts.at(0), kMostSamples),
                                    .validation_samples = number_in(counts.at(1), kMostSamples)});
  }
  const Shape& shape = data_summary.type.shape;
  if (shape.empty() || count_of(shape) < 1 || count_of(shape) > kMaxSampleValues ||
      (data_summary.images && shape.size() != 3) || std::ssize(data_summary.clients) != sites ||
      (!data_summary.rarity.empty() && data_summary.rarity.size() != classes.size())) {
    throw InputError("the description of the data does not hold together");
  }
  return data_summary;
}

std::shared_ptr<const Graph> network_from(const Json& json, const DataSummary& data_summary) {
  auto network = std::make_shared<Graph>(graph_from_json(json, "the network in the message"));
  if (count_of(network->nodes().front().shape) != count_of(data_summary.type.shape)) {
    throw InputError("the network {} does not take {}", network->name(), describe(data_summary.type));
  }
  return network;
}

}  // namespace

ControlMessage ControlMessage::from(Arrays fields) {
  constexpr int64_t kMostBytes = int64_t{16} << 20U;
  const auto facts = fields.extract(kFacts);
  if (facts.empty()) throw InputError("the message has no facts");
  const std::span<const uint8_t> text = facts.mapped().values<uint8_t>();
  ControlMessage memo{.facts = parse_peer_json({reinterpret_cast<const char*>(text.data()), text.size()}, kMostBytes)};
  for (const auto& [name, array] : fields) {
    if (!name.starts_with(kArrayPrefix) || !array.all_finite())
      throw InputError("an array in the message is misnamed, or not finite");
    memo.arrays[name.substr(kArrayPrefix.size())] = array;
  }
  return memo;
}

Arrays ControlMessage::fields() const {
  const std::string text = json_text(facts);
  Arrays all{{kFacts, Array::from(std::vector<uint8_t>(text.begin(), text.end()))}};
  for (const auto& [name, array] : arrays) all[std::string(kArrayPrefix) + name] = array;
  return all;
}

Parcel ControlMessage::as_request(const std::string& step, int round) const {
  const wire::Request request{.step = step, .round = round, .down = fields()};
  return {label_of(request), wire::encode(request)};
}

std::string label_of(const wire::Request& request) { return fmt::format("round {} {}", request.round, request.step); }

bool is_state_hash(const std::string& text) {
  return text.empty() || (text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string::npos);
}

LinkLimits link_limits(const Config& config, int sites) {
  constexpr int64_t kSpareConnections = 64;
  const int64_t connections = config.given(options::kMaxConnections) ? config[options::kMaxConnections]
                                                                     : int64_t{2} * sites + kSpareConnections;
  return {.chunk_bytes = config[options::kChunkKib] * 1024,
          .message_bytes = config[options::kMaxMessageMib] * 1024 * 1024,
          .heartbeat_seconds = config[options::kHeartbeatSeconds],
          .connections = static_cast<int>(connections),
          .requests_per_second = config[options::kRequestsPerSecond],
          .rules = has_second_rules(config) ? 2 : 1};
}

int quorum_of(const Config& config, int sites, int turned_away) {
  if (!config.given(options::kQuorum)) return sites - (has_second_rules(config) ? turned_away : 0);
  if (config[options::kQuorum] > sites) config.refuse(options::kQuorum, fmt::format("there are only {} sites", sites));
  return static_cast<int>(config[options::kQuorum]);
}

Protection protection_in(const Config& config, int sites) {
  const bool shares = protects_patients(config) && config[options::kSecureSum] && sites > 0;
  return {.noise = config.given(options::kEpsilon) || has_noise(config),
          .epsilon = config.given(options::kEpsilon) ? std::optional(config[options::kEpsilon]) : std::nullopt,
          .delta = config[options::kDelta],
          .noise_at_server = config[options::kNoiseAtServer],
          .masks = config[options::kSecureSum],
          .unit = privacy_unit(config),
          .shared_noise = shares && sharers_under_masks(config, sites) > 1};
}

bool masks_survey(const Config& config) {
  return config[options::kSecureSum] && !protection_in(config).noise && has_second_rules(config);
}

int64_t mask_threshold(Config config, int sites) {
  config.set(options::kSecureSum, true);
  privacy::resolve_masks(config, cohort_of(sites, config));
  return config[options::kThreshold];
}

int64_t sharers_under_masks(const Config& config, int sites) {
  return privacy::sharers_among(mask_threshold(config, sites), config);
}

privacy::MaskedStep masked_total_of(const Arrays& like, int sites, int64_t threshold) {
  privacy::MaskedStep step{
      .name = kMaskedTotal, .clients = sites, .threshold = threshold, .width = privacy::Width::kExact};
  for (const auto& [name, array] : like)
    step.fields.push_back({name, Content::kCounts, array.dtype(), {array.shape().begin(), array.shape().end()}});
  return step;
}

void require_fit_for_sites(const Config& config, int sites) {
  quorum_of(config, sites);
  if (config[options::kSecureSum]) mask_threshold(config, sites);
  if (!std::ranges::all_of(config[options::kSubgroups], Condition::compares))
    config.refuse(options::kSubgroups,
                  R"(sites may have different values, so name each, as in ["sex = F", "sex = M"])");
  if (config[options::kSeededNoise]) {
    config.refuse(options::kSeededNoise, "whoever knows the seed could take the noise and the masks off again");
  }
}

std::string given_settings(const Config& config) {
  return config.to_toml([&](const Declaration& option) {
    const bool replaced = option.key == options::kGroup.key && config.given(options::kModelList);
    return config.given(option) && !replaced && option.key != options::kPreset.key;
  });
}

std::string shared_settings(const Config& config) {
  return config.to_toml([&](const Declaration& option) { return is_shared(option.key, config[options::kMethod]); });
}

void require_settings(const Config& config, const Methods& methods, const std::string& settings,
                      std::string_view whose) {
  const std::vector<Declaration> declared = all_options(methods);
  Config theirs(declared);
  theirs.fill(settings, fmt::format("the settings of {}", whose));
  Names keys = config.differences(theirs);
  std::ranges::stable_partition(keys, [](const std::string& key) { return key == options::kMethod.key; });
  for (const std::string& key : keys) {
    if (!is_shared(key, config[options::kMethod])) continue;
    std::string line = theirs.to_toml([&](const Declaration& option) { return option.key == key; });
    line = line.empty() ? "left it out" : line.substr(line.find(" = ") + 3, line.size() - line.find(" = ") - 4);
    config.refuse(*std::ranges::find(declared, key, &Declaration::key),
                  fmt::format("all parties must agree on this key, and {} has {}", whose, line));
  }
}

Names common_classes(const Names& own, const Names& others) {
  const auto [mine, theirs] = std::ranges::mismatch(own, others);
  if (mine != own.end() && theirs != others.end()) {
    throw DataDisagrees(
        "its class {} is \"{}\", where the federation's is \"{}\". List all the classes in data.classes, "
        "alike at every site",
        mine - own.begin(), *mine, *theirs);
  }
  if (std::ssize(own) > kMaxClasses) throw InputError("it has more than {} classes", kMaxClasses);
  return own.size() > others.size() ? own : others;
}

Description Description::from(const Json& json, const Names& classes) {
  Description site{.data_summary = summary_from(json.at("data"), classes, 1)};
  site.network = network_from(json.at("network"), site.data_summary);
  site.withholds_samples = json.contains(kHeldBack);
  site.data_summary.pooled.reset();
  return site;
}

Json Description::json() const {
  Json facts{{"data", summary_json(data_summary)}, {"network", graph_to_json(*network)}};
  if (withholds_samples) facts[kHeldBack] = true;
  return facts;
}

void Description::require_type(const SampleType& others) const {
  if (data_summary.type == others) return;
  throw DataDisagrees("its samples are {}, where the federation's are {}", describe(data_summary.type),
                      describe(others));
}

Agreement Agreement::among(const std::vector<std::optional<Description>>& sites, Config config, Arrays survey) {
  Agreement agreement{.run = random_hex(8), .survey = std::move(survey)};
  DataSummary& all = agreement.data_summary;
  for (const std::optional<Description>& site : sites) {
    if (!site) continue;
    if (all.class_names.empty()) all = site->data_summary;
    all.images &= site->data_summary.images;
    all.own_tests |= site->data_summary.own_tests;
    all.corrupted_tests &= site->data_summary.corrupted_tests;
    if (all.rarity != site->data_summary.rarity) all.rarity.clear();
  }
  all.clients.clear();
  const int64_t classes = std::max(std::ssize(all.class_names), config[options::kMostClasses]);
  const Networks dealt = configured_networks(config, all.type, classes, std::ssize(sites));
  for (const std::optional<Description>& site : sites) {
    const int index = static_cast<int>(all.clients.size());
    all.clients.push_back(site ? site->data_summary.clients.front() : ClientSummary());
    all.clients.back().name = Kit::name_of(index, config[options::kSiteNames]);
    if (!site) agreement.late.push_back(index);
    agreement.networks.push_back(site ? site->network : dealt[index % dealt.size()]);
    if (agreement.networks.back()->nodes().back().shape != Shape{classes}) {
      throw InputError("the network of {} does not predict {} classes", all.clients.back().name, classes);
    }
  }
  return agreement;
}

Agreement Agreement::from(const ControlMessage& memo, int sites) {
  const Json& json = memo.facts;
  if (json.at("format") > kAgreementFormat) throw NewerFormat("the agreement was made by a later release of medley");
  Agreement agreement{.run = json.at("run"),
                      .settings = json.at("settings"),
                      .layout = Layout::from(json),
                      .survey = memo.arrays,
                      .data_summary = summary_from(json.at("data"), common_classes(json.at("classes"), {}), sites),
                      .public_sha256 = json.at("public_sha256")};
  if (json.contains("staged_rounds")) agreement.staged_rounds = json.at("staged_rounds").get<int64_t>();
  for (const Json& site : json.value("late", Json::array()))
    agreement.late.push_back(static_cast<int>(number_in(site, sites - 1)));
  Networks distinct;
  for (const Json& network : json.at("networks")) distinct.push_back(network_from(network, agreement.data_summary));
  for (int site = 0; site < sites; ++site) {
    agreement.networks.push_back(distinct[number_in(json.at("network_of").at(site), std::ssize(distinct) - 1)]);
  }
  return agreement;
}

Agreement Agreement::load(const fs::path& folder) {
  constexpr int64_t kMaxBytes = int64_t{1} << 30U;
  const std::string path = folder / kAgreementFile;
  try {
    const ControlMessage memo = ControlMessage::from(parse_safetensors(read_file(path, kMaxBytes), path).arrays);
    return from(memo, static_cast<int>(memo.facts.at("network_of").size()));
  } catch (const Json::exception& error) {
    throw InputError("{} is damaged: {}", path, error.what());
  }
}

void Agreement::save(const fs::path& folder) const {
  write_atomically(folder / kAgreementFile, Safetensors({.arrays = memo().fields()}).joined());
}

ControlMessage Agreement::memo() const {
  Json distinct = Json::array();
  Json network_of = Json::array();
  for (size_t site = 0; site < networks.size(); ++site) {
    const Json network = graph_to_json(*networks[site]);
    const auto found =
        std::ranges::find_if(distinct, [&](const Json& other) { return other.at("name") == network.at("name"); });
    // Weights are exchanged among the networks of one name.
    if (found != distinct.end() && *found != network) {
      throw InputError("{} has a network called {} that differs from another site's of that name",
                       data_summary.clients[site].name, networks[site]->name());
    }
    network_of.push_back(found - distinct.begin());
    if (found == distinct.end()) distinct.push_back(network);
  }
  Json facts{{"format", kAgreementFormat},
             {"run", run},
             {"settings", settings},
             {"classes", data_summary.class_names},
             {"data", summary_json(data_summary)},
             {"networks", distinct},
             {"network_of", network_of},
             {"public_sha256", public_sha256}};
  facts.update(layout.json());
  if (!late.empty()) facts["late"] = late;
  if (staged_rounds) facts["staged_rounds"] = *staged_rounds;
  return {.facts = std::move(facts), .arrays = survey};
}

Agreement Agreement::for_sites() const {
  ClientSummary any;
  for (const ClientSummary& site : data_summary.clients) {
    any.train_samples = std::max(any.train_samples, site.train_samples);
    if (site.validation_samples > 0) any.validation_samples = 1;
  }
  Agreement told = *this;
  told.late.clear();
  std::ranges::fill(told.data_summary.clients, any);
  return told;
}

Plan Agreement::plan(Config config, const Methods& methods, View public_data) const {
  if (staged_rounds) config.set(options::kStagedRounds, *staged_rounds);
  return plan_for(std::move(config), methods, data_summary, std::move(public_data), networks);
}

}  // namespace medley::sites
