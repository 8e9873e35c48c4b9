#include "data/sources/source.h"

#include "core/files.h"
#include "core/text.h"
#include "data/download/catalogue.h"
#include "data/fitting/fitting.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/sources/load.h"
#include "medley/errors.h"

namespace medley {
namespace {

[[noreturn]] void refuse_missing(const Config& config, const Option<std::string>& option, const fs::path& path) {
  Names choices = known_data_names();
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(path.parent_path(), unreadable)) {
    choices.push_back(entry.path().filename());
  }
  config.refuse(option, fmt::format("{} does not exist; the nearest name is \"{}\"", path.string(),
                                    nearest(path.filename().string(), choices)));
}

fs::path locate(Config& config, const Option<std::string>& option) {
  fs::path path = config.path_of(option);
  std::error_code unreadable;
  if (config[option].empty()) config.refuse(option, "name a file, a folder or a data set");
  if (fs::exists(path, unreadable) || unreadable) {
    config.set(option, path.string());
    return path;
  }
  const KnownData* known = find_known_data(config[option]);
  if (known == nullptr) refuse_missing(config, option, path);
  const std::optional<fs::path> installed = find_installed(*known);
  if (!installed) config.refuse(option, fmt::format("it is not installed; run `medley data get {}`", known->name));
  return *installed;
}

const Numbers& by_channel(const Config& config, const Option<Numbers>& option, int64_t channels) {
  if (config[option].size() != 1 && std::ssize(config[option]) != channels) {
    config.refuse(option, fmt::format("the data has {} channel{}; give one value, or one for each", channels,
                                      channels == 1 ? "" : "s"));
  }
  return config[option];
}

std::shared_ptr<const Dataset> with_scaling(Dataset data, const Config& config, const Option<Numbers>& mean,
                                            const Option<Numbers>& deviation, int64_t channels) {
  data.scaling = {by_channel(config, mean, channels), by_channel(config, deviation, channels)};
  return std::make_shared<Dataset>(std::move(data));
}

// Clients cannot agree on categories, words or a common scale without one.
void do_without_survey(const Corpus& corpus, Config& config) {
  using namespace options;
  const Reading& reading = corpus.preparation->reading;
  if (corpus.data->modality == Modality::kText) config.refuse(kSendsSurvey, "text needs it for the vocabulary");
  if (const Names names = reading.categorical.value_or(Names()); !names.empty()) {
    config.refuse(kSendsSurvey, fmt::format("categories need it; list {} in data.numeric or data.ignore instead",
                                            fmt::join(names, ", ")));
  }
  config.set_default(kScaling, "client");
  if (config[kScaling] == Scope::kShared) config.refuse(kScaling, R"(it needs data.survey. Use "client" or "none")");
}

// Public rows must mean what the clients' rows mean. Images need only be images.
Corpus read_public(Config& config, Reading reading, const SampleType& type) {
  using namespace options;
  reading.purpose = Purpose::kUnlabelled;
  reading.images.clear();
  reading.mapping = nullptr;
  reading.at_site = false;
  reading.kind = type.modality == Modality::kImage ? std::nullopt : std::optional(type.modality);
  Corpus others = load_data(locate(config, kPublicPath), reading);
  config.set_default(kPublicMean, config[kMean]);
  config.set_default(kPublicDeviation, config[kDeviation]);
  others.data = with_scaling(*others.data, config, kPublicMean, kPublicDeviation, type.shape.front());
  return others;
}

}  // namespace

Corpus load_configured_data(Config& config, const Arrays& arrays, DataUse use) {
  using namespace options;
  const bool in_memory = config[kDataPath] == kInMemory;
  if (in_memory == arrays.empty()) {
    config.refuse(kDataPath,
                  in_memory ? "the run began with arrays in memory, so only a program that has them can go on with it"
                            : "it names files, so no arrays can stand in for them");
  }
  Reading reading = Reading::from(config);
  reading.drafts_dictionary = use == DataUse::kDrafting;
  reading.at_site = use == DataUse::kAtSite;
  Corpus corpus = in_memory ? load_data(arrays, reading) : load_data(locate(config, kDataPath), reading);
  corpus.preparation->reading.pin(config);
  if (corpus.preparation->raw && !config[kSendsSurvey]) do_without_survey(corpus, config);
  const int64_t channels = corpus.data->sample_shape().front();
  corpus.data = with_scaling(*corpus.data, config, kMean, kDeviation, channels);
  if (config.given(kMostClasses) && corpus.data->classes > config[kMostClasses]) {
    config.refuse(kMostClasses,
                  fmt::format("the data has labels up to {}, so it needs room for {} classes from a run's start",
                              corpus.data->classes - 1, corpus.data->classes));
  }
  if (!config.given(kPublicPath)) return corpus;

  const Corpus others = read_public(config, corpus.preparation->reading, corpus.data->type());
  if (others.preparation->raw != corpus.preparation->raw || others.data->vocabulary > corpus.data->vocabulary)
    config.refuse(kPublicPath, "it is not of the same kind as data.path");
  corpus.public_data = others.data;
  corpus.warnings.insert(corpus.warnings.end(), others.warnings.begin(), others.warnings.end());
  if (std::ranges::find_first_of(others.files, corpus.files) != others.files.end() ||
      config[kPublicPath] == config[kDataPath]) {
    corpus.warnings.emplace_back(
        "data.public holds the clients' own samples, test samples included, so results may be too good");
  }
  corpus.files.insert(corpus.files.end(), others.files.begin(), others.files.end());
  return corpus;
}

Corpus load_public_data(Config& config, const SampleType& type, const Arrays& total) {
  Corpus corpus = read_public(config, Reading::from(config), type);
  corpus.public_data = corpus.data;
  corpus = fitted(std::move(corpus), {.shares = {Share()}}, total, config);
  corpus.data = nullptr;
  return corpus;
}

}  // namespace medley
