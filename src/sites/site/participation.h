#pragma once

#include <cstdio>

#include "sites/agreement.h"
#include "sites/folder.h"
#include "sites/site/joining.h"

namespace medley::sites {

/// A site's part in one kind of study. Making one reads the data, and throws InputError if that is at fault.
class Participation {
 public:
  virtual ~Participation() = default;

  /// What has come up about the data since the last call.
  virtual Names take_warnings() = 0;
  /// Throws InputError unless the policy allows the study, and the site's folder is free for it.
  virtual void require_allowed() = 0;
  /// Shows what would leave the site. Throws InputError if the policy would stop any of it once the study had begun.
  virtual void disclose(Observer& observer, std::FILE* out) = 0;
  /// Throws InputError if the server whose status this is would turn the site away.
  virtual void require_fit(const Json& /*status*/) {}

  virtual void begin(PartyFolder& folder, Console& console) = 0;
  /// Answers a step that belongs to no method. If its facts have kHeldBack, its arrays leave only under masks.
  virtual ControlMessage attend(const std::string& step, int round, const ControlMessage& request) = 0;
  /// Answers any other. `mask_seed` is as for ClientHost::handle().
  virtual std::string work(const wire::Request& heading, const std::string& /*bytes*/,
                           const std::vector<uint8_t>& /*mask_seed*/) {
    throw RunError("the server asked for \"{}\", which is no step of this study", heading.step);
  }
  /// Once the server has said that the study is over.
  virtual std::optional<Json> result() const = 0;
};

/// The arguments must outlive them.
std::unique_ptr<Participation> training_at_site(const Joining& joining, const Policy& policy, const Methods& methods);
std::unique_ptr<Participation> description_at_site(const Joining& joining, const Policy& policy);
std::unique_ptr<Participation> evaluation_at_site(const Joining& joining, const Policy& policy);

/// Written once a site has finished.
inline constexpr const char* kSiteSummary = "summary.json";
inline constexpr int kSiteFormat = 1;

}  // namespace medley::sites
