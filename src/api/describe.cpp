#include "api/call.h"
#include "data/options.h"
#include "data/sources/source.h"
#include "export/exported.h"
#include "medley/tools.h"
#include "study/description/cohort_table.h"

namespace medley {

void describe(const Study& study, const fs::path& folder, std::FILE* out, const RunOptions& options) {
  ApiCall call(options);
  require_free_for_export(folder);
  Config config = call.config_of(study);
  const Corpus corpus = load_configured_data(config, study.arrays, DataUse::kDrafting);
  call.warn_of(corpus.warnings);
  const auto table = description::CohortTable::of(corpus, config);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError("cannot create {}: {}", folder.string(), error.message());
  table.write(folder, fs::path(config[medley::options::kDataPath]).filename());
  fmt::print(out, "{}", table.text());
}

}  // namespace medley
