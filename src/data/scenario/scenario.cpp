#include "data/scenario/scenario.h"

#include <numeric>
#include <set>

#include "core/threads/parallel.h"
#include "core/threads/run_context.h"
#include "data/options.h"
#include "data/scenario/scenario_options.h"
#include "image/filters.h"
#include "medley/errors.h"

namespace medley {
namespace {

using namespace options;

Rows all_rows(int64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// A data set with these rows of `data`, in memory of its own.
Dataset copy_of(const Dataset& data, const Rows& rows) {
  Shape shape = data.samples.shape();
  shape[0] = std::ssize(rows);
  Dataset copy{.samples = Array(data.samples.dtype(), shape),
               .classes = data.classes,
               .scaling = data.scaling,
               .modality = data.modality,
               .vocabulary = data.vocabulary,
               .class_names = data.class_names};
  const size_t bytes = data.samples.bytes().size() / data.size();
  auto out = copy.samples.bytes().begin();
  for (const int64_t row : rows) {
    out = std::ranges::copy(data.samples.bytes().subspan(row * bytes, bytes), out).out;
    copy.labels.push_back(data.labels[row]);
  }
  return copy;
}

// Exactly ⌊rate·n⌋ of the rows.
Rows chosen(Rows rows, double rate, Stream stream) {
  stream.shuffle(rows);
  rows.resize(part_of(std::ssize(rows), rate));
  return rows;
}

// The same of each client's training rows and of its validation rows, at its own rate.
Rows chosen_of_clients(const Split& split, const Config& config, const Option<Numbers>& option, int64_t seed) {
  const Numbers& rates = config[option];
  if (rates.size() > split.shares.size()) {
    config.refuse(option, fmt::format("these are {} rates for {} clients", rates.size(), split.shares.size()));
  }
  Rows all;
  for (int client = 0; client < std::ssize(split.shares); ++client) {
    const Stream stream(seed, client, 0, option.key);
    const double rate = rates[client % rates.size()];
    std::ranges::copy(chosen(split.shares[client].train, rate, stream.fork("train")), std::back_inserter(all));
    std::ranges::copy(chosen(split.shares[client].validation, rate, stream.fork("validation")),
                      std::back_inserter(all));
  }
  return all;
}

// Gives each of `rows` one corruption, and returns which.
std::vector<int64_t> corrupt(Dataset& data, const Rows& rows, const Config& config, const Stream& stream) {
  const Names& names = config[kCorruptions];
  const int64_t lowest = config[kMinSeverity];
  const int64_t severities = config[kTopSeverity] - lowest + 1;
  std::vector<int64_t> kinds(rows.size());
  parallel_for(rows.size(), available_cores(), [&](size_t i) {
    check_stop();
    Stream draws = stream.fork(rows[i]);
    kinds[i] = draws.below(std::ssize(names));
    const auto severity = static_cast<int>(lowest + draws.below(severities));
    data.store(rows[i], quantised(corrupted(data.image(rows[i]), names[kinds[i]], severity, draws)));
  });
  return kinds;
}

void check_corruption(const Dataset& data, const Config& config) {
  const Names& names = config[kCorruptions];
  if (names.empty() || std::set(names.begin(), names.end()).size() != names.size()) {
    config.refuse(kCorruptions, "name at least one corruption, and each only once");
  }
  if (config[kMinSeverity] > config[kTopSeverity]) {
    config.refuse(kMinSeverity, fmt::format("it is above {}, which is {}", kTopSeverity.key, config[kTopSeverity]));
  }
  if (config.given(kCorruptionRate)) {
    require_images(data, config, kCorruptionRate, "Leave this key out; scenario.label_noise_rate suits any data");
  }
  for (const Option<double>* rate : {&kValidationCorruptionRate, &kPublicCorruptionRate}) {
    if (config[*rate] > 0) require_images(data, config, *rate, "Set it to 0");
  }
}

std::shared_ptr<const Dataset> damaged(const Corpus& corpus, const Split& split, const Config& config, int64_t seed) {
  Rows spoilt = chosen(split.common_validation, config[kValidationCorruptionRate], Stream(seed, kServer, 0, "spoilt"));
  if (config.given(kCorruptionRate)) {
    std::ranges::copy(chosen_of_clients(split, config, kCorruptionRate, seed), std::back_inserter(spoilt));
  }
  const Rows mislabelled = chosen_of_clients(split, config, kLabelNoiseRate, seed);
  if (spoilt.empty() && mislabelled.empty()) return corpus.data;

  Dataset data = spoilt.empty() ? *corpus.data : copy_of(*corpus.data, all_rows(corpus.data->size()));
  corrupt(data, spoilt, config, Stream(seed, kServer, 0, "corrupt/train"));
  const Stream noise(seed, kServer, 0, "mislabel");
  for (const int64_t row : mislabelled) {
    const int64_t step = config[kLabelNoise] == LabelNoise::kPair ? 1 : 1 + noise.fork(row).below(data.classes - 1);
    data.labels[row] = (data.labels[row] + step) % data.classes;
  }
  return std::make_shared<Dataset>(std::move(data));
}

void add_corrupted_test(ScenarioData& scene, const Split& split, const Config& config, int64_t seed) {
  Rows& rows = scene.corrupted_rows;
  for (const Share& share : split.shares) rows.insert(rows.end(), share.test.begin(), share.test.end());
  if (rows.empty()) rows = split.common_test;
  std::ranges::sort(rows);
  Dataset copy = copy_of(*scene.data, rows);
  scene.corruption_kinds = corrupt(copy, all_rows(copy.size()), config, Stream(seed, kServer, 0, "corrupt/test"));
  scene.corrupted_test = std::make_shared<Dataset>(std::move(copy));
}

// The images at `rows` of `found`, with the size and channels of `own`.
Dataset converted(const Dataset& found, const Rows& rows, const Dataset& own, const Config& config) {
  const Shape shape = own.sample_shape();
  for (const Dataset* data : {&own, &found}) {
    const std::optional<std::string> why = data->why_not_images();
    if (!why) continue;
    config.refuse(kPublicPath,
                  fmt::format("its samples of {} cannot be brought to the clients' {}, since only images can and {} is "
                              "not images: {}. Use public data of the clients' kind and shape",
                              fmt::join(found.sample_shape(), "×"), fmt::join(shape, "×"),
                              data == &own ? kDataPath.key : kPublicPath.key, *why));
  }
  const Shape whole{std::ssize(rows), shape[0], shape[1], shape[2]};
  if (count_of(whole) > kMaxDataBytes)
    config.refuse(kPublicLimit, "at the clients' size these images would not fit in memory");
  Dataset copy{.samples = Array(DType::kUint8, whole), .labels = Rows(rows.size()), .scaling = found.scaling};
  parallel_for(rows.size(), available_cores(), [&](size_t i) {
    const Image image = with_channels(found.image(rows[i]), shape[0]);
    copy.store(static_cast<int64_t>(i), quantised(resized(image, shape[1], shape[2], Resampling::kBilinear)));
  });
  return copy;
}

View public_set(const Corpus& corpus, const Config& config, int64_t seed) {
  const Dataset& found = *corpus.public_data;
  const Dataset& own = *corpus.data;
  const Stream stream(seed, kServer, 0, "public");
  Rows rows = stream.fork("limit").permutation(found.size());
  if (config[kPublicLimit] > 0 && config[kPublicLimit] < found.size()) rows.resize(config[kPublicLimit]);
  if (rows.size() < 2) config.refuse(kPublicPath, "a public set needs at least 2 samples");

  // Whatever is done to the clients' images must be possible on the public ones.
  const bool alike = found.sample_shape() == own.sample_shape() && (own.why_not_images() || !found.why_not_images());
  Dataset data = alike ? copy_of(found, rows) : converted(found, rows, own, config);
  std::ranges::fill(data.labels, 0);
  rows = all_rows(data.size());
  corrupt(data, chosen(rows, config[kPublicCorruptionRate], stream.fork("spoilt")), config, stream.fork("corrupt"));
  return {std::make_shared<Dataset>(std::move(data)), rows};
}

}  // namespace

void require_images(const Dataset& data, const Config& config, const Declaration& option, std::string_view remedy) {
  if (const auto why = data.why_not_images()) {
    config.refuse(option, fmt::format("this needs images, and the data is not: {}. {}", *why, remedy));
  }
}

ScenarioData apply_scenario(const Corpus& corpus, const Split& split, Config& config, int64_t seed) {
  config.set_default(kValidationCorruptionRate, config.given(kCorruptionRate) ? 1.0 : 0.0);
  check_corruption(*corpus.data, config);
  ScenarioData scene;
  if (corpus.public_data) scene.public_data = public_set(corpus, config, seed);
  scene.data = damaged(corpus, split, config, seed);
  if (config.given(kCorruptionRate)) add_corrupted_test(scene, split, config, seed);
  return scene;
}

}  // namespace medley
