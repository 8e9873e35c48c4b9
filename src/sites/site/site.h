#pragma once

#include <cstdio>

#include "medley/method.h"
#include "sites/console.h"
#include "sites/site/joining.h"

namespace medley::sites {

/// In a site's folder, its finished predictor as `medley export` would write it.
inline constexpr const char* kModelFolder = "model";

/// Takes part until the study has finished, and returns what the site should know of the result. After training that is
/// `rounds`, `digest`, its own `accuracy`, and the `state` file that it ended with. Whatever it throws, it can be run
/// again.
Json join(const Joining& joining, const Methods& methods, Console& console);

/// Makes the checks that join() would, shows what would leave the site, and changes nothing. `with_server` adds those
/// that need the server, which is told nothing but who is asking.
void check(const Joining& joining, const Methods& methods, bool with_server, Observer& observer, std::FILE* out);

}  // namespace medley::sites
