// What leaves a site that trains, and what its policy keeps back.
#pragma once

#include <cstdio>

#include "sites/site/joining.h"
#include "sites/site/site_data.h"

namespace medley::sites {

/// What stays at a site, of all that does not travel under masks or noise.
struct Withheld {
  Withheld(const Config& config, const Policy& policy);

  bool all;     ///< Under noise, nothing else that follows from the data may leave.
  bool strict;  ///< The policy requires masks, and the study can mask all that it needs.
  bool evaluation;
  bool samples;
  bool losses;
  bool state;  ///< Its hash, against which a guess at the data could be tested.
};

/// A message that may leave a site.
struct Disclosure {
  std::string step;
  Schema schema;
};

/// Every message of the method and of its evaluation that this site may send.
std::vector<Disclosure> disclosures(const Plan& plan, int site, const Withheld& withheld);

/// Throws InputError unless the policy allows the method, and what a site tells of itself when it joins.
void require_allowed_to_join(const Joining& joining, const SiteData& data, const Policy& policy);
/// For a kit whose policy requires masks, and whose study is too old to have them for everything.
std::optional<std::string> old_kit_warning(const Joining& joining, const Policy& policy);

void print_disclosures(const Joining& joining, const SiteData& data, const Experiment& experiment, const Policy& policy,
                       std::FILE* out);
/// A table of the fields of some messages.
std::string fields_of(const std::vector<Disclosure>& messages);

}  // namespace medley::sites
