// A generator that was exported from PyTorch. Its package holds the models "sample", "decode" and perhaps "step", each
// compiled for one batch size.
#include <ATen/ops/cat.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>

#include <filesystem>

#include "core/threads/run_context.h"
#include "generators/generator.h"
#include "medley/errors.h"

namespace medley {
namespace {

using Compiled = torch::inductor::AOTIModelPackageLoader;

constexpr int kFormat = 1;

class Exported : public Generator {
 public:
  explicit Exported(const std::string& path) : sample_(std::make_unique<Compiled>(path, "sample")) {
    const auto facts = sample_->get_metadata();
    const auto fact = [&](const std::string& name) {
      if (!facts.contains("medley_" + name)) throw Error("it does not give its {}", name);
      return std::stoll(facts.at("medley_" + name));
    };
    if (fact("format") > kFormat) throw Error("it has format {}, from a later release", fact("format"));
    batch_ = fact("batch");
    noise_width_ = fact("noise_width");
    steps_ = fact("steps");
    decode_ = std::make_unique<Compiled>(path, "decode");
    if (steps_ > 0) step_ = std::make_unique<Compiled>(path, "step");
    files.push_back(path);

    const Tensor latents = run(*sample_, zeros({1, noise_width_}));
    if (latents.dim() != 2) throw Error("its latents are {}, not flat", latents.sizes().slice(1).vec());
    latent_width_ = latents.size(1);
    const Tensor image = run(*decode_, latents);
    if (image.dim() != 4 || (image.size(1) != 1 && image.size(1) != 3)) {
      throw Error("it makes {}, not images of 1 or 3 channels", image.sizes().slice(1).vec());
    }
  }

  int64_t latent_width() const override { return latent_width_; }

  Tensor sample(int64_t n, Stream& stream, const Tensors& /*fitted*/) const override {
    return run(*sample_, normal_draws({n, noise_width_}, stream));
  }

  Tensor images(const Tensor& latents, const Tensors& /*fitted*/) const override {
    Tensor state = latents;
    for (int64_t step = 0; step < steps_; ++step) state = run(*step_, state, tensor_of(std::vector{step}));
    return run(*decode_, state);
  }

 private:
  // The last batch is filled up with zeros.
  Tensor run(Compiled& model, const Tensor& inputs, const Tensor& step = {}) const {
    std::vector<Tensor> outputs;
    for (const Tensor& rows : inputs.split(batch_)) {
      check_stop();
      // The package was compiled for the CPU.
      std::vector arguments{at::cat({rows, zeros({batch_ - rows.size(0), rows.size(1)})}).cpu()};
      if (step.defined()) arguments.push_back(step.cpu());
      outputs.push_back(model.run(arguments).at(0).narrow(0, 0, rows.size(0)).to(at::kFloat));
    }
    return at::cat(outputs).to(inputs.device());
  }

  std::unique_ptr<Compiled> sample_;
  std::unique_ptr<Compiled> step_;
  std::unique_ptr<Compiled> decode_;
  int64_t batch_ = 0;
  int64_t noise_width_ = 0;
  int64_t steps_ = 0;
  int64_t latent_width_ = 0;
};

}  // namespace

std::shared_ptr<Generator> exported_generator(const std::string& path) {
  const auto refusal = [&](std::string_view why) {
    return InputError("{} is not a generator from bridge/export_generator.py for this machine: {}", path,
                      why.substr(0, why.find('\n')));
  };
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(path, unreadable)) throw InputError("{} does not exist", path);
  try {
    return std::make_shared<Exported>(path);
  } catch (const c10::Error& error) {
    throw refusal(error.what_without_backtrace());
  } catch (const std::exception& error) {
    check_stop();
    throw refusal(error.what());
  }
}

}  // namespace medley
