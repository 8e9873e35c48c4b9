#include "audit/inverters.h"

#include <ATen/ops/linalg_cholesky.h>

#include "audit/audited_client.h"
#include "core/threads/run_context.h"
#include "train/optimizer.h"

namespace medley::audit {
namespace {

constexpr int64_t kWidth = 32;
constexpr int64_t kShrinks = 4;

// `count` separate hourglasses side by side, as the groups of one network. With a batch of one, batch norm keeps them
// apart too.
std::shared_ptr<const Graph> hourglasses(int64_t count, const Shape& image) {
  const auto padded = [](int64_t side) { return std::max(2 * kShrinks, (side + kShrinks - 1) / kShrinks * kShrinks); };
  auto graph = std::make_shared<Graph>("prior", Shape{count * kWidth, padded(image[1]), padded(image[2])});
  const auto block = [&](const std::string& name, int64_t stride) {
    graph->add(name,
               layer::Conv{.channels = count * kWidth, .window = {{3, 3}, {stride, stride}, {1, 1}}, .groups = count});
    graph->add(name + ".norm", layer::BatchNorm{});
    graph->add(name + ".relu", layer::Activation{.function = layer::Activation::Function::kLeakyRelu, .slope = 0.2});
  };
  block("down1", 2);
  block("down2", 2);
  for (const char* name : {"up1", "up2"}) {
    graph->add("upsample", layer::Upsample{});
    block(name, 1);
  }
  graph->add("out", layer::Conv{.channels = count * image[0], .window = {{1, 1}}, .groups = count});
  for (const size_t which : {0, 1}) graph->start_last(which, Parameter::Start::kConstant, 0);
  return graph;
}

Tensor by_channel(const std::vector<double>& values) { return tensor_of(values).to(at::kFloat).view({-1, 1, 1}); }

// W such that the rows of features · W vary about alike in every direction that they use more than the mean.
Tensor whitening_of(const Tensor& features) {
  const Tensor spread = (features - features.mean(0)).to(at::kDouble).nan_to_num(0, 0, 0);
  const Tensor covariance = spread.t().mm(spread) / spread.size(0);
  covariance.diagonal().add_(covariance.diagonal().mean() + 1e-12);
  return at::linalg_cholesky(covariance).inverse().t().to(at::kFloat);
}

// Takes Adam's steps on loss(pass).
void minimise(const Model& model, double rate, int64_t steps, const Stream& stream,
              const std::function<Tensor(Pass&)>& loss) {
  Tensors memory;
  Optimizer optimizer(model, {.rate = rate, .optimizer = OptimizerKind::kAdam}, memory);
  const std::unique_ptr<Pass> pass = model.begin(optimizer.phase(stream));
  for (int64_t step = 0; step < steps; ++step) {
    check_stop();
    optimizer.step(pass->backward(loss(*pass)));
  }
}

}  // namespace

Tensor pixels_of(const View& data) {
  const Array pixels = room_for(data, data.size());
  float* out = pixels.values<float>().data();
  for (int64_t i = 0; i < data.size(); ++i) out = std::ranges::copy(data.image(i).values, out).out;
  return to_tensor(pixels);
}

Tensor invert_by_prior(const Model& model, const Scaling& scaling, const View& known, const Tensor& targets,
                       int64_t steps, const Stream& stream) {
  const Shape& image = model.graph().nodes()[0].shape;
  const Model prior(hourglasses(targets.size(0), image), Executor::kTorch, stream.fork("weights"));
  const Parameter code{
      .name = "code", .shape = prior.graph().nodes()[0].shape, .start = Parameter::Start::kUniform, .scale = 0.05};
  const Tensor noise = (initial_value(code, stream) + 0.05).unsqueeze(0);  // U[0, 0.1)
  const Tensor mean = by_channel(scaling.mean);
  const Tensor deviation = by_channel(scaling.deviation);
  const Tensor whitening = whitening_of(outputs_for(model, known).features);
  const Tensor start = (pixels_of(known).mean(0) / kWhite).logit(0.02);
  Tensor images;
  minimise(prior, 0.01, steps, stream, [&](Pass& pass) {
    images = (start +
              pass.forward(noise).logits[0].unflatten(0, {-1, image[0]}).narrow(2, 0, image[1]).narrow(3, 0, image[2]))
                 .sigmoid();
    return (model.apply(model.tensors(), (images - mean) / deviation, {}).features - targets)
        .mm(whitening)
        .square()
        .sum();
  });
  return kWhite * images.detach().nan_to_num(0.5);
}

Tensor invert_by_decoder(const Model& model, const View& known, const Tensor& targets, int64_t steps,
                         const Stream& stream) {
  constexpr int64_t kBatch = 64;
  const Tensor features = outputs_for(model, known).features;
  const Tensor centre = features.mean(0);
  const Tensor scale = (features - centre).square().mean().sqrt().clamp_min(1e-12);
  const Tensor inputs = (features - centre) / scale;
  const Tensor pixels = pixels_of(known).flatten(1) / kWhite;

  auto graph = std::make_shared<Graph>("decoder", Shape{features.size(1)});
  graph->add("hidden", layer::Linear{512});
  graph->add("relu", layer::Relu{});
  graph->add("out", layer::Linear{pixels.size(1)});
  const Model decoder(graph, Executor::kTorch, stream.fork("weights"));
  Stream draws = stream.fork("batches");
  minimise(decoder, 0.001, steps, stream, [&](Pass& pass) {
    std::vector<int64_t> drawn(kBatch);
    for (int64_t& row : drawn) row = draws.below(known.size());
    const Tensor rows = tensor_of(drawn);
    return (pass.forward(inputs.index_select(0, rows)).logits.sigmoid() - pixels.index_select(0, rows)).square().mean();
  });
  return kWhite * decoder.begin({})
                      ->forward((targets - centre) / scale)
                      .logits.sigmoid()
                      .nan_to_num(0.5)
                      .unflatten(1, known.sample_shape());
}

}  // namespace medley::audit
