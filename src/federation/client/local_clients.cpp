#include "federation/client/local_clients.h"

#include "core/memory/memory.h"
#include "core/threads/parallel.h"
#include "core/threads/profile.h"
#include "core/threads/thread_pool.h"
#include "report/wording.h"

namespace medley {

LocalClients::LocalClients(const Experiment& experiment, const std::filesystem::path& folder, const Budget& budget)
    : clients_(experiment.setup.clients),
      stateless_(experiment.method.stateless),
      workers_(budget.workers),
      host_(experiment, {.folder = folder, .capacity = budget.idle_bytes}),
      transport_(
          workers_, [this](int client, std::string_view request) { return serve(client, request); },
          [this](int client) { return host_.cost(client); }, {.window = budget.window, .fetch = [this](int client) {
                                                                adopt_operator_threads();
                                                                host_.store().fetch(client);
                                                              }}) {
  keep_free_memory();
  set_pool_size(budget.cores);
}

void LocalClients::exchange(std::span<const Call> calls, const Receiver& receive) {
  ExchangeCache cache(calls, stateless_);
  cache_ = &cache;
  try {
    transport_.exchange(calls, receive);
  } catch (...) {
    cache_ = nullptr;
    throw;
  }
  cache_ = nullptr;
}

std::string LocalClients::describe() const { return report::count_of(workers_, "worker"); }

void LocalClients::restore(const Manifest& manifest) {
  for (int client = 0; client < clients_; ++client) host_.store().restore(client, manifest.parties[client + 1]);
  host_.store().set_saved_round(manifest.round);
}

std::vector<SavedState> LocalClients::save(int round) {
  std::vector<SavedState> states(clients_);
  parallel_for(states.size(), workers_, [&](size_t client) {
    const profile::Scope scope(profile::Activity::kCheckpoint, profile::Scope::kWorker);
    states[client] = host_.store().save(static_cast<int>(client));
  });
  host_.store().set_saved_round(round);
  return states;
}

void LocalClients::begin_round(int /*round*/, const std::vector<int>& cohort, int passes,
                               const std::function<void(double)>& progress) {
  progress_ = progress;
  work_before_ = host_.trained();
  work_due_ = 0;
  for (const int client : cohort) work_due_ += passes * host_.cost(client);
}

std::string LocalClients::serve(int client, std::string_view request) {
  const profile::Scope scope(profile::Activity::kMessages, profile::Scope::kWorker);
  std::string reply = host_.handle(client, request, cache_);
  const std::scoped_lock lock(progress_mutex_);
  if (work_due_ > 0) progress_(std::min((host_.trained() - work_before_) / work_due_, 1.0));
  return reply;
}

}  // namespace medley
