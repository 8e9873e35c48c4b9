#include "privacy/dp_sgd.h"

#include "core/threads/profile.h"
#include "core/threads/run_context.h"
#include "privacy/discrete_gaussian.h"
#include "privacy/options.h"
#include "train/clipped_gradients.h"
#include "train/objective.h"
#include "train/optimizer.h"

namespace medley::privacy {
namespace {

std::vector<uint64_t> random_words(int64_t count, Entropy& entropy) {
  std::vector<uint64_t> words(count);
  entropy.fill({reinterpret_cast<uint8_t*>(words.data()), words.size() * sizeof(uint64_t)});
  return words;
}

}  // namespace

std::vector<int64_t> poisson_sample(const Patients& patients, double chance, Entropy& entropy) {
  const std::vector<uint64_t> draws = random_words(patients.count, entropy);
  std::vector<int64_t> positions;
  for (int64_t row = 0; row < std::ssize(patients.of_row); ++row) {
    if (static_cast<double>((draws[patients.of_row[row]] >> 11U) + 1) <= chance * 0x1p53) positions.push_back(row);
  }
  return positions;
}

void train_with_noise(const Model& model, const View& data, const TrainSettings& settings, const Config& config,
                      const Release& steps, double patients, Entropy& entropy) {
  constexpr size_t kSamplesAtOnce = 64;
  const Patients all(data, config);
  const Tensor weights = tensor_of(all.weights);
  const double clip = config[options::kClip];
  const GaussianNoise noise(steps.noise, model.graph().parameter_count());
  // Dropout and augmentation follow a sample's place in its batch, so their draws are secret too.
  Stream stream(static_cast<int64_t>(random_words(1, entropy)[0]), 0, 0, "dp-sgd");
  Tensors memory;
  Optimizer optimizer(model, settings, memory);
  for (int64_t step = 0; step < steps.times; ++step) {
    const std::vector<int64_t> drawn = poisson_sample(all, steps.sampling, entropy);
    std::vector<Tensor> gradients;
    {
      ClippedGradients clipped(model, settings, clip, stream.fork(step));
      for (size_t first = 0; first < drawn.size(); first += kSamplesAtOnce) {
        check_stop();
        const auto some = std::span(drawn).subspan(first, std::min(kSamplesAtOnce, drawn.size() - first));
        clipped.add(read_views(data, some, settings, stream),
                    weights.index_select(0, tensor_of(Rows(some.begin(), some.end()))));
      }
      gradients = clipped.sums();
    }
    for (Tensor& gradient : gradients) {
      if (!gradient.defined()) continue;
      gradient = noise.in_steps(gradient.div_(clip), entropy).to(at::kFloat);
      gradient.mul_(noise.step() * clip / (steps.sampling * patients));
    }
    optimizer.step(gradients);
    profile::note_step();
  }
}

}  // namespace medley::privacy
