// Times one RAHFL round on one core, and then all of that round's augmentation alone.
// usage: medley_augmentation CONFIG [KEY=VALUE]...
#include <chrono>
#include <cstdio>

#include "federation/client/client_host.h"
#include "federation/plan/options.h"
#include "federation/server/coordinator.h"
#include "medley/errors.h"
#include "train/public.h"
#include "transport/threads.h"

namespace {

using namespace medley;

template <class Work>
double seconds_for(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void play_round(const Experiment& experiment) {
  ClientHost host(experiment);
  ThreadTransport transport(
      1, [&](int client, std::string_view request) { return host.handle(client, request); },
      [](int /*client*/) { return 0.0; });
  Coordinator round(experiment, transport, 1);
  experiment.method.server(experiment.setup)->round(round);
}

// A client makes each public batch at most twice: to predict, and to learn.
void augment(const Experiment& experiment) {
  const TrainSettings settings = TrainSettings::from(experiment.config());
  for (int client = 0; client < experiment.setup.clients; ++client) {
    const Stream stream(0, client, 0, "bench");
    for_each_batch(experiment.training_data(client), settings, stream,
                   [](const Batch& /*batch*/) { return std::vector<Term>(); });
    const PublicPass pass(experiment.setup.public_data, settings, stream, true);
    for (int64_t batch = 0; batch < 2 * pass.batches(); ++batch) pass.inputs(batch / 2);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw InputError("usage: medley_augmentation CONFIG [KEY=VALUE]...");
  const Methods methods = built_in_methods();
  const Experiment experiment = prepare(load_config(argv[1], Names(argv + 2, argv + argc), methods), methods);
  set_operator_threads(1);
  const double round = seconds_for([&] { play_round(experiment); });
  const double views = seconds_for([&] { augment(experiment); });
  fmt::print("On one core a round takes {:.1f} s, and its augmentation {:.2f} s: {:.2f}%\n", round, views,
             100 * views / round);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
