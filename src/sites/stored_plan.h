// What lets a server's or a site's folder make its plan again, with no kit, no data and no other party.
#pragma once

#include "sites/agreement.h"

namespace medley::sites {

/// Copies the config's dictionary into a folder, and returns the config with that copy, no mapping, and the whole path
/// of its public data.
Config with_files_in(const fs::path& folder, Config config);

/// The plan of an agreement under a config, which is given any dictionary that lies in `folder`.
Plan stored_plan(Config config, const fs::path& folder, const Agreement& agreement, const Methods& methods);

/// The public set of a party that has no other data at hand, and the fingerprint of its samples.
std::pair<View, std::string> public_data_for(Config& config, const Agreement& agreement);

/// A scenario imitates real data, so it does no damage to any. The stages remain, since all parties follow one
/// schedule.
void leave_data_as_it_is(Config& config);

}  // namespace medley::sites
