// Times a training step of single networks at several batch sizes, with each executor: whether the kernels gain on
// shapes other than the workloads'.
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include <chrono>

#include "core/threads/parallel.h"
#include "core/threads/thread_pool.h"
#include "graph/zoo.h"
#include "medley/model.h"
#include "model/tensor.h"

namespace medley {
namespace {

// The median of at least three steps, after one that sets things up.
double seconds_a_step(const std::shared_ptr<const Graph>& graph, int64_t batch, Executor executor,
                      double seconds = 0.3) {
  using Clock = std::chrono::steady_clock;
  Shape shape = graph->nodes()[0].shape;
  shape.insert(shape.begin(), batch);
  const Tensor inputs = at::randn(shape);
  const Tensor labels = inputs.flatten(1).narrow(1, 0, 10).argmax(1);
  const Model model(graph, executor, Stream(0, 0, 0, ""));
  const std::unique_ptr<Pass> pass = model.begin({.training = true, .fused_rate = 1e-4, .unwatched = true});
  const auto step = [&] {
    const Clock::time_point began = Clock::now();
    pass->backward(at::cross_entropy_loss(pass->forward(inputs).logits, labels));
    return std::chrono::duration<double>(Clock::now() - began).count();
  };
  step();
  std::vector<double> times;
  double total = 0;
  while (times.size() < 3 || total < seconds) total += times.emplace_back(step());
  std::ranges::sort(times);
  return times[times.size() / 2];
}

void print_row(const char* name, const Shape& input, const std::vector<int64_t>& batches) {
  const auto graph = std::make_shared<Graph>(build_network(name, {.input = input, .classes = 10}));
  fmt::print("| `{}`, {} |", name, fmt::join(input, "×"));
  double alone = 0;
  for (const int64_t batch : batches) {
    alone = seconds_a_step(graph, batch, Executor::kCpu);
    fmt::print(" {:.1f} |", seconds_a_step(graph, batch, Executor::kTorch) / alone);
  }
  set_pool_size(available_cores());  // The scheduler takes a while to give the helpers cores of their own.
  fmt::print(" {:.1f} |\n", alone / seconds_a_step(graph, batches.back(), Executor::kCpu, 2));
  set_pool_size(1);
}

}  // namespace
}  // namespace medley

int main() try {
  using namespace medley;
  set_operator_threads(1);
  const std::vector<int64_t> batches{4, 10, 25, 64};
  fmt::print("| Network, input | Batch {} | {} cores against one |\n|---|---|---|---|---|---|\n",
             fmt::join(batches, " | "), available_cores());
  for (const auto& [name, input] : {std::pair("mlp-256-256-128", Shape{561}),
                                    {"sensor2-s1", {9, 1, 128}},
                                    {"cnn4", {3, 64, 64}},
                                    {"resnet10-narrow", {3, 32, 32}},
                                    {"shufflenet-narrow", {1, 28, 28}},
                                    {"resnet18", {3, 64, 64}},
                                    {"resnet50", {3, 32, 32}},
                                    {"mobilenetv2", {3, 64, 64}}}) {
    print_row(name, input, batches);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
