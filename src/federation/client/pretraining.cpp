#include "federation/client/pretraining.h"

#include <bit>
#include <cmath>

#include "core/files.h"
#include "federation/plan/options.h"
#include "formats/arrays/safetensors.h"
#include "graph/file.h"

namespace medley {
namespace {

constexpr int kPretrainingFormat = 1;
constexpr std::string_view kOfModel = "model/";
constexpr std::string_view kOfOptimizer = "optimizer/";

using StreamWords = std::array<int64_t, sizeof(Stream) / sizeof(int64_t)>;

}  // namespace

fs::path Pretraining::file_of(int client) const { return folder_ / fmt::format("client-{}.state", client); }

// A site may use its folder again for a run with other settings or data, until it has saved a round.
Array Pretraining::origin_of(const Context& context) {
  std::call_once(hashed_, [&] { data_sha256_ = fingerprint(experiment_.scene.data); });
  const std::string settings = experiment_.config().to_toml([](const Declaration& option) {
    return option.key == "seed" || option.key.starts_with("train.") || option.key.starts_with("model.") ||
           option.key.starts_with("split.") || option.key.starts_with("scenario.");
  });
  const std::string hash = Hasher()
                               .add(fmt::format("{} {} {}", kPretrainingFormat, data_sha256_, settings))
                               .add(json_text(graph_to_json(context.model().graph())))
                               .finish();
  return Array::from(std::vector<uint8_t>(hash.begin(), hash.end()));
}

// A file that is damaged, or is another run's, only costs the time that it would have saved.
TrainingPosition Pretraining::restore(Context& context) {
  constexpr int64_t kMaxBytes = int64_t{16} << 30U;
  const fs::path file = file_of(context.client());
  if (folder_.empty() || !fs::exists(file)) return {};
  const std::string bytes = read_file(file, kMaxBytes);
  const size_t sealed = bytes.size() - std::min<size_t>(bytes.size(), 64);
  const std::string_view contents = std::string_view(bytes).substr(0, sealed);
  if (Hasher().add(contents).finish() != std::string_view(bytes).substr(sealed)) return {};
  const Arrays saved = parse_safetensors(contents, file.string()).arrays;
  if (!std::ranges::equal(saved.at("origin").bytes(), origin_of(context).bytes())) return {};

  StreamWords words{};
  std::ranges::copy(saved.at("augmentation").values<int64_t>(), words.begin());
  TrainingPosition position{saved.at("epochs").values<int64_t>()[0], std::bit_cast<Stream>(words)};
  Tensors weights;
  for (const auto& [name, array] : saved) {
    if (name.starts_with(kOfModel)) weights[name.substr(kOfModel.size())] = to_tensor(array);
    if (name.starts_with(kOfOptimizer)) position.optimizer[name.substr(kOfOptimizer.size())] = to_tensor(array).clone();
  }
  context.model().load(weights);
  return position;
}

void Pretraining::save(const Context& context, const TrainingPosition& position) {
  const auto words = std::bit_cast<StreamWords>(position.augmentation.value_or(context.stream("")));
  Arrays saved{{"origin", origin_of(context)},
               {"epochs", Array::from(Rows{position.epochs})},
               {"augmentation", Array::from(Rows(words.begin(), words.end()))}};
  for (const auto& [name, tensor] : context.model().changing_tensors())
    saved[std::string(kOfModel) + name] = to_array(tensor);
  for (const auto& [name, tensor] : position.optimizer) saved[std::string(kOfOptimizer) + name] = to_array(tensor);
  const std::string contents = Safetensors({.arrays = saved}).joined();
  fs::create_directories(folder_);
  write_atomically(file_of(context.client()), contents + Hasher().add(contents).finish());
}

void Pretraining::run(Context& context) {
  const std::chrono::duration<double> interval(experiment_.config()[options::kCheckpointSeconds]);
  TrainSettings settings = TrainSettings::for_pretraining(experiment_.config());
  const int64_t epochs = settings.epochs;
  TrainingPosition position = restore(context);
  for (Clock::time_point saved = Clock::now(); position.epochs < epochs;) {
    settings.epochs = position.epochs + 1;
    const Losses losses = train(context.model(), context.data(), settings, context.stream("shuffle"), {}, &position);
    context.report(losses);
    if (!std::ranges::all_of(losses, [](const auto& term) { return std::isfinite(term.second); })) return;
    // Many clients that are each quick add up to a long time too.
    if (folder_.empty() || Clock::now() - (position.epochs == epochs ? began_ : saved) < interval) continue;
    save(context, position);
    saved = Clock::now();
  }
}

}  // namespace medley
