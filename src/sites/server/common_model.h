// What a server, which has no row, can make of its run: the common model and its coefficients.
#pragma once

#include "export/from_run.h"
#include "sites/agreement.h"

namespace medley::sites {

/// A corpus with no samples, prepared and fitted as the sites' are.
Corpus corpus_without_rows(const Config& config, const Agreement& agreement);

/// The common model in a server's run folder, which may be in use.
Exported export_served(const fs::path& run, const Moment& moment, const Methods& methods, const Warn& warn);

}  // namespace medley::sites
