#pragma once

#include "sites/console.h"
#include "sites/site_data.h"

namespace medley::sites {

/// In a site's folder, its finished predictor as `medley export` would write it.
inline constexpr const char* kModelFolder = "model";

/// What `medley join` was told.
struct Joining {
  Kit kit;
  Config config;
  bool rehearsal = true;
  Route route;
  fs::path out;
};

/// A message that may leave a site.
struct Disclosure {
  std::string step;
  Schema schema;
};

/// Every message of the method and of its evaluation that this site may be asked for.
std::vector<Disclosure> disclosures(const Plan& plan, int site);

/// Takes part until the federation has finished, and returns what the site should know of the result: `rounds`,
/// `digest`, its own `accuracy`, and the `state` file that it ended with. Whatever it throws, it can be run again.
Json join(const Joining& joining, const Methods& methods, Console& console);

}  // namespace medley::sites
