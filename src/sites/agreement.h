// What the parties settle before round 1, and the messages by which they do. docs/operations.md lists them.
#pragma once

#include <optional>

#include "federation/plan/plan.h"
#include "federation/wire/codec.h"
#include "privacy/masks.h"
#include "sites/layout.h"
#include "transport/identity/policy.h"
#include "transport/link.h"

namespace medley::sites {

// The steps between a server and its sites that belong to no method.
inline constexpr const char* kSurvey = "site/survey";
/// When patients are protected, that one is answered with zeros, and this follows once the columns are agreed.
inline constexpr const char* kNoisySurvey = "site/noisy_survey";
inline constexpr const char* kEnrol = "site/enrol";
inline constexpr const char* kAgree = "site/agree";
inline constexpr const char* kRestore = "site/restore";
inline constexpr const char* kSave = "site/save";
inline constexpr const char* kFinish = "site/finish";
/// A masked sum of the arrays that sites have just held back. It stands for four steps.
inline constexpr const char* kMaskedTotal = "site/sum";

/// A fact of a reply: that its arrays are zeros, in place of those that the site will send under masks.
inline constexpr const char* kHeldBack = "held_back";
/// In a survey that is masked: the numbers of training and validation samples.
inline constexpr const char* kSampleCounts = "site/samples";

/// The message of such a step, either way. Reading one throws Error or Json::exception if it is malformed.
struct ControlMessage {
  Json facts = Json::object();
  Arrays arrays;  ///< All finite.

  static ControlMessage from(Arrays fields);
  Arrays fields() const;
  Parcel as_request(const std::string& step, int round = 0) const;
};

/// "round 3 train".
std::string label_of(const wire::Request& request);
/// Whether a peer's text can be the hash of a state. That of a site that has taken no step is empty.
bool is_state_hash(const std::string& text);

LinkLimits link_limits(const Config& config, int sites);
/// What a config asks for around the uploads, whether or not it has been resolved.
/// Only with the number of `sites` can it tell whether they share the noise out.
Protection protection_in(const Config& config, int sites = 0);
/// Whether the survey and the evaluation travel under masks too. Under noise neither leaves as it is.
bool masks_survey(const Config& config);
/// The fewest of so many sites over which the config allows a masked sum.
int64_t mask_threshold(Config config, int sites);
/// Among how many of them the noise of a masked sum is shared out.
int64_t sharers_under_masks(const Config& config, int sites);
/// The sum of arrays with the types and shapes of these.
privacy::MaskedStep masked_total_of(const Arrays& like, int sites, int64_t threshold);
/// Throws InputError if a config is good only for a simulation, or not for so many sites.
void require_fit_for_sites(const Config& config, int sites);
/// For a run that began without so many. Throws InputError if it is more than there are sites.
int quorum_of(const Config& config, int sites, int turned_away = 0);

/// As TOML, the keys that were given. The defaults of the others may depend on who reads it, and with what data.
std::string given_settings(const Config& config);
/// As TOML, the keys on which all parties must agree. A site has its own say in the rest.
std::string shared_settings(const Config& config);
/// Throws InputError, naming the first key in which `config` differs from the `settings` that `whose` has.
void require_settings(const Config& config, const Methods& methods, const std::string& settings,
                      std::string_view whose);

/// The longer of two lists of classes, of which the other must be the beginning. Throws DataDisagrees otherwise.
Names common_classes(const Names& own, const Names& others);

/// What a site tells of itself once its data is fitted.
struct Description {
  DataSummary data_summary;  ///< With one client.
  std::shared_ptr<const Graph> network;
  bool withholds_samples = false;  ///< Its numbers of samples are 0 here, and are only in the masked survey.

  static Description from(const Json& json, const Names& classes);
  Json json() const;
  /// Throws DataDisagrees unless its samples are of the type that the others have.
  void require_type(const SampleType& others) const;
};

struct Agreement {
  std::string run;  ///< A random name, which tells a new run from one that goes on.
  std::string settings;
  Layout layout;
  Arrays survey;  ///< The total.
  DataSummary data_summary;
  Networks networks;  ///< One for each site.
  std::optional<int64_t> staged_rounds;
  std::string public_sha256;
  std::vector<int> late;  ///< The sites that had no part in it.

  /// Among the sites that have described themselves. The others get the networks that the config deals them.
  static Agreement among(const std::vector<std::optional<Description>>& sites, Config config, Arrays survey);
  static Agreement from(const ControlMessage& memo, int sites);
  /// As save() wrote it into a folder.
  static Agreement load(const fs::path& folder);
  void save(const fs::path& folder) const;
  ControlMessage memo() const;
  /// What sites are told. It says how many samples the largest has, and not who has how many.
  Agreement for_sites() const;

  Plan plan(Config config, const Methods& methods, View public_data) const;
};

}  // namespace medley::sites
