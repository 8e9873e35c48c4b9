#pragma once

#include <mutex>

#include "federation/client/client_host.h"
#include "federation/plan/footprint.h"
#include "federation/server/client_pool.h"
#include "transport/threads.h"

namespace medley {

/// Clients that live in this process and are served by its threads.
class LocalClients : public ClientPool {
 public:
  /// `folder` holds the checkpoints.
  LocalClients(const Experiment& experiment, const std::filesystem::path& folder, const Budget& budget);

  void exchange(std::span<const Call> calls, const Receiver& receive) override;
  std::string describe() const override;
  int threads() const override { return workers_; }
  void restore(const Manifest& manifest) override;
  std::vector<SavedState> save(int round) override;
  void begin_round(int round, const std::vector<int>& cohort, int passes,
                   const std::function<void(double)>& progress) override;

  double cost(int client) const { return host_.cost(client); }

 private:
  std::string serve(int client, std::string_view request);

  int clients_;
  bool stateless_;
  int workers_;
  ClientHost host_;
  ThreadTransport transport_;
  ExchangeCache* cache_ = nullptr;  // during an exchange

  std::mutex progress_mutex_;
  std::function<void(double)> progress_;
  double work_due_ = 0;
  double work_before_ = 0;
};

}  // namespace medley
