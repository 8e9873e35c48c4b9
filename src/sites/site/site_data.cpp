#include "sites/site/site_data.h"

#include "data/dictionary/departures.h"
#include "data/fitting/fitting.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "data/sources/source.h"
#include "data/split/holdout.h"
#include "data/split/partition.h"
#include "federation/plan/options.h"
#include "federation/plan/site_options.h"
#include "graph/file.h"
#include "privacy/options.h"
#include "privacy/requirements.h"
#include "sites/stored_plan.h"

namespace medley::sites {
namespace {

using namespace options;  // NOLINT(google-build-using-namespace)

// Nothing that a site holds is common, so it sets aside some of its own samples where the config has common sets.
void cut_for_one_site(Config& config, Corpus& corpus, int site, int sites) {
  constexpr double kValidationShare = 0.1;
  leave_data_as_it_is(config);
  config.set(kStages, Numbers{static_cast<double>(stage_counts(config, sites)[site])});
  if (config[kCommonValidation] > 0 && config[kValidationFraction] == 0)
    config.set(kValidationFraction, kValidationShare);
  if (config[kCommonTest] > 0 && config[kTestFraction] == 0) config.unset(kTestFraction);
  for (const Declaration* option : Declarations{&kCommonTest, &kCommonValidation, &kDataLimit})
    config.set(*option, int64_t{0});
  config.set(kClients, int64_t{1});
  config.unset(kLeaveOut);
  // As one client of a simulation would have them.
  const bool is_one_share = corpus.uncut ? corpus.data->official_validation == 0 : !config[kSide].empty();
  if (has_second_rules(config) && corpus.shares.empty() && is_one_share) {
    Share& all = corpus.shares.emplace_back();
    for (int64_t row = 0; row < corpus.data->size(); ++row) all.on(corpus.data->official_side(row)).push_back(row);
  }
  config.set(kScheme, corpus.shares.size() == 1 ? "natural" : "iid");
}

int site_to_leave_out(const Config& config, int sites) {
  for (int site = 0; site < sites; ++site) {
    if (config[kLeaveOut] == Kit::name_of(site) || config[kLeaveOut] == Kit::name_of(site, config[kSiteNames]) ||
        config[kLeaveOut] == std::to_string(site))
      return site;
  }
  config.refuse(kLeaveOut, fmt::format("name a site, such as {}", Kit::name_of(sites - 1, config[kSiteNames])));
}

}  // namespace

SiteData::SiteData(Config config, const Methods& methods, const Kit& kit, bool rehearsal)
    : methods_(methods),
      site_(kit.party),
      sites_(kit.sites),
      config_(std::move(config)),
      cutting_(config_),
      corpus_(rehearsal ? load_configured_data(cutting_) : load_own_data(cutting_)),
      share_(rehearsal ? site_ : 0) {
  if (!rehearsal) cut_for_one_site(cutting_, corpus_, site_, sites_);
  split_ = partition(corpus_, cutting_, cutting_[kSeed], cutting_[kBatch], corpus_.warnings,
                     !rehearsal && has_second_rules(config_) ? site_ : 0);
  if (!rehearsal && protects_patients(config_)) split_.shares = {cut_by_content(corpus_, cutting_, cutting_[kSeed])};
  if (!rehearsal && config_.given(kLeaveOut)) {
    leave_out_client(*corpus_.data, site_to_leave_out(config_, sites_) == site_ ? 0 : -1, split_);
    cutting_.set(kLeaveOut, config_[kLeaveOut]);
  }
  if (rehearsal && std::ssize(split_.shares) != sites_) {
    throw InputError(
        "the config splits its data among {} clients, and the federation has {} sites. For a site's own "
        "data, use --data",
        split_.shares.size(), sites_);
  }
  // The method is planned once the others are known. Until then this one asks nothing of the data or the networks.
  cutting_.set(kMethod, "local");
  for (const Declaration* option : Declarations{&kPatience, &kSecureSum, &kThreshold}) cutting_.unset(*option);
  for (const Declaration* option : protects_patients(config_) ? of_privacy() : Declarations()) cutting_.unset(*option);
}

Names SiteData::class_names() const { return summarise_data(corpus_, split_, {.data = corpus_.data}).class_names; }

Shape SiteData::fixed_shape() const {
  const Modality modality = corpus_.data->modality;
  return modality == Modality::kImage || modality == Modality::kSensor ? corpus_.data->sample_shape() : Shape();
}

ClientSummary SiteData::sample_counts() const {
  return summarise_data(corpus_, split_, {.data = corpus_.data}).clients[share_];
}

void SiteData::conform(const Layout& federation) {
  const Layout own = layout();
  if (own.conforms_to(federation)) return;
  Reading reading = corpus_.preparation->reading;
  if (own.pixel_range && own.pixel_range != federation.pixel_range) {
    if (config_.given(kPixelRange))
      config_.refuse(kPixelRange, "other sites have another range, and all need the same");
    reading.pixel_range = federation.pixel_range;
    reading.pin(cutting_);
  } else {
    const Names numeric = reading.numeric.value_or(Names());
    const Names categorical = reading.categorical.value_or(Names());
    std::array<Names, 2> ordered;
    for (const size_t place : own.places_of(federation)) {
      const bool is_number = place < numeric.size();
      ordered[is_number ? 0 : 1].push_back(is_number ? numeric[place] : categorical[place - numeric.size()]);
    }
    cutting_.set(kNumeric, ordered[0]);
    cutting_.set(kCategorical, ordered[1]);
  }
  corpus_ = reading.at_site ? load_own_data(cutting_) : load_configured_data(cutting_);
  fitted_.reset();
}

Names SiteData::take_warnings() {
  Names fresh;
  std::ranges::copy_if((fitted_ ? fitted_->alone.corpus : corpus_).warnings, std::back_inserter(fresh),
                       [&](const std::string& text) { return warned_.insert(text).second; });
  return fresh;
}

Schema SiteData::survey_schema() const { return medley::survey_schema(corpus_, cutting_); }

Arrays SiteData::survey() const { return medley::survey(corpus_, split_.shares[share_], cutting_); }

privacy::NoisySurvey SiteData::noisy_survey() const {
  return {config_, zeros_for(survey_schema()), corpus_.preparation->reading,
          config_[kSecureSum] ? sharers_under_masks(config_, sites_) : 1};
}

void SiteData::require_fit_for_noise(bool rehearsal) const {
  privacy::require_fit_data(config_, corpus_);
  if (!protects_patients(config_) || rehearsal) return;
  if (task_in(config_) == TaskKind::kClassification && class_names().size() > config_[kClassNames].size())
    config_.refuse(kClassNames, "under noise it must list every class, or a site would tell which it holds");
  const Reading& reading = corpus_.preparation->reading;
  if (reading.numeric.value_or(Names()).size() > config_[kNumeric].size() ||
      reading.categorical.value_or(Names()).size() > config_[kCategorical].size())
    config_.refuse(
        kNumeric,
        "under noise it and data.categorical must list the columns, or one cell could decide a column's kind");
}

std::string SiteData::fingerprint() const {
  Hasher hasher;
  hasher.add(medley::fingerprint(corpus_.data));
  const Share& share = split_.shares[share_];
  for (const Rows* rows : {&share.train, &share.validation}) hasher.add(std::as_bytes(std::span(*rows))).add("/");
  return hasher.finish();
}

void SiteData::require_public_data(const std::string& sha256) {
  const Experiment& alone = fitted_ ? fitted_->alone : fit(class_names(), survey()).alone;
  // Other data than images is fitted to the sites' survey, which comes only with joining.
  if (alone.setup.type.modality == Modality::kImage && medley::fingerprint(alone.corpus.public_data) != sha256)
    config_.refuse(kPublicPath, "this is not the public data that the server has");
}

const SiteData::Fitted& SiteData::fit(const Names& classes, const Arrays& total) {
  const std::string to = ControlMessage{.facts = classes, .arrays = total}.as_request(kEnrol).sha256;
  if (fitted_ && fitted_->to == to) return *fitted_;
  if (common_classes(class_names(), classes).size() > classes.size()) {
    throw DataDisagrees("this site has {} classes, and the federation began with {}", corpus_.data->classes,
                        classes.size());
  }
  try {
    check_message(total, survey_schema(), "the server");
  } catch (const RunError& error) {
    throw DataDisagrees("the survey of the other sites' data does not fit this site's: {}", error.what());
  }
  Corpus corpus = corpus_;
  if (std::ssize(classes) > corpus.data->classes) {
    const auto widened = std::make_shared<Dataset>(*corpus.data);
    widened->classes = std::ssize(classes);
    widened->class_names = classes;
    corpus.data = widened;
  }
  Experiment alone = prepare(cutting_, methods_, std::move(corpus), split_, {}, total);

  Description description{.data_summary = alone.data_summary};
  description.data_summary.clients = {alone.data_summary.clients[share_]};
  if (protection_in(config_).noise) {  // The config says whether there is validation data, and nothing says how much.
    const bool validated = config_[kValidationFraction] > 0 || config_[kCommonValidation] > 0;
    description.data_summary.clients = {{.validation_samples = validated ? 1 : 0}};
  }
  Config config = config_;
  const Networks dealt = configured_networks(config, alone.setup.type, alone.setup.classes, sites_);
  description.network = dealt[site_ % dealt.size()];
  return fitted_.emplace(Fitted{to, std::move(alone), std::move(description)});
}

Description SiteData::describe(const Names& classes, const Arrays& total) { return fit(classes, total).description; }

Experiment SiteData::experiment(const Agreement& agreement) {
  conform(agreement.layout);
  const auto& [to, alone, own] = fit(agreement.data_summary.class_names, agreement.survey);
  own.require_type(agreement.data_summary.type);
  if (graph_to_json(*own.network) != graph_to_json(*agreement.networks[site_])) {
    throw InputError("the federation began with the network {} at this site, which now has {}{}",
                     agreement.networks[site_]->name(),
                     own.network->name() == agreement.networks[site_]->name() ? "another " : "", own.network->name());
  }
  if (medley::fingerprint(alone.corpus.public_data) != agreement.public_sha256) {
    config_.refuse(kPublicPath, "this is not the public data that the server has");
  }
  if (agreement.data_summary.corrupted_tests && !own.data_summary.corrupted_tests) {
    throw InputError("the federation began as a rehearsal with corrupted test images, which real data does not have");
  }
  Experiment experiment = alone;
  static_cast<Plan&>(experiment) = agreement.plan(config_, methods_, alone.scene.public_data);
  experiment.split.shares.resize(sites_);
  std::swap(experiment.split.shares[share_], experiment.split.shares[site_]);
  return experiment;
}

Agreement SiteData::presumed_agreement() {
  Preparation without_references = *corpus_.preparation;
  without_references.reading.reference.clear();
  corpus_.preparation = std::make_shared<Preparation>(std::move(without_references));
  // A site that is left out has no training rows of its own.
  const Share& own = split_.shares[share_];
  const Arrays total = own.train.empty() ? medley::survey(corpus_, Share{.train = own.test}, cutting_) : survey();
  std::vector<std::optional<Description>> sites(sites_);
  sites[site_] = describe(class_names(), total);
  Agreement agreement = Agreement::among(sites, config_, total);
  agreement.layout = layout();
  agreement.public_sha256 = medley::fingerprint(fit(class_names(), total).alone.corpus.public_data);
  std::ranges::fill(agreement.networks, agreement.networks[site_]);
  return agreement;
}

Corpus load_own_data(Config& config) {
  Reading::from(config);  // A fault in the settings, the dictionary or the mapping is not the data's.
  try {
    return load_configured_data(config, {}, DataUse::kAtSite);
  } catch (const InputError& error) {
    std::error_code unreadable;
    if (!fs::exists(config.path_of(kDataPath), unreadable) || config.given(kPublicPath)) throw;
    throw DataDisagrees("{}", error.what());
  }
}

}  // namespace medley::sites
