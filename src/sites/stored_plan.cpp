#include "sites/stored_plan.h"

#include "data/dictionary/dictionary.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/scenario/scenario_options.h"
#include "data/sources/source.h"
#include "federation/plan/experiment.h"
#include "federation/plan/options.h"

namespace medley::sites {

using namespace options;  // NOLINT(google-build-using-namespace)

Config with_files_in(const fs::path& folder, Config config) {
  if (!config[kDictionary].empty()) {
    write_atomically(folder / Kit::kDictionary, Dictionary::read(config.path_of(kDictionary)).text());
    config.set(kDictionary, Kit::kDictionary);
  }
  config.unset(kColumnMapping);
  std::error_code unreadable;
  if (config.given(kPublicPath) && fs::exists(config.path_of(kPublicPath), unreadable))
    config.set(kPublicPath, config.path_of(kPublicPath).string());
  return config;
}

Plan stored_plan(Config config, const fs::path& folder, const Agreement& agreement, const Methods& methods) {
  if (!config[kDictionary].empty()) config.set(kDictionary, fs::absolute(folder / Kit::kDictionary).string());
  View public_data = public_data_for(config, agreement).first;
  return agreement.plan(std::move(config), methods, std::move(public_data));
}

std::pair<View, std::string> public_data_for(Config& config, const Agreement& agreement) {
  if (!config.given(kPublicPath)) return {};
  const DataSummary& data_summary = agreement.data_summary;
  Corpus corpus = load_public_data(config, data_summary.type, agreement.survey);
  // The public samples are brought to the type of the private ones, for which an empty set stands.
  Shape none = data_summary.type.shape;
  none.insert(none.begin(), 0);
  corpus.data =
      std::make_shared<Dataset>(Dataset{.samples = Array(data_summary.images ? DType::kUint8 : DType::kFloat32, none),
                                        .classes = std::ssize(data_summary.class_names),
                                        .modality = data_summary.type.modality});
  Config plain = config;
  leave_data_as_it_is(plain);
  return {apply_scenario(corpus, {.shares = {Share()}}, plain, config[kSeed]).public_data,
          fingerprint(corpus.public_data)};
}

void leave_data_as_it_is(Config& config) {
  for (const Declaration* option :
       Declarations{&kImbalance, &kCorruptionRate, &kValidationCorruptionRate, &kLabelNoiseRate}) {
    config.unset(*option);
  }
}

}  // namespace medley::sites
