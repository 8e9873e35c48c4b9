#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/experiment.h"
#include "runtime/wire.h"

namespace medley {

/// The clients' side of a federation: it keeps each client's model and method half, made on first use, and answers
/// requests for them. Calls for different clients may run at once.
class Host {
 public:
  /// With `rebuild`, a client is saved, destroyed and restored after every step, which exposes unlisted state.
  Host(const Experiment& experiment, bool rebuild);

  std::string handle(int client, std::string_view bytes);
  /// How long a client's training takes, compared with the others'.
  double cost(int client) const;
  /// The sum of that cost over all local training so far.
  double trained() const { return trained_; }

  /// A client's whole state, sharing memory with it.
  Arrays save(int client);
  void restore(int client, const Arrays& saved);
  /// Whether a client may have changed since it was last saved or restored.
  bool changed(int client) const { return !members_[client] || members_[client]->changed; }

 private:
  struct Member {
    Model model;
    std::unique_ptr<Client> half;
    bool changed = true;
  };

  Member& member(int client);
  wire::Response run_step(int client, int stage, const Step& step, const wire::Request& request);
  Arrays evaluate(int client, int stage, const Message& down);

  const Experiment& experiment_;
  std::vector<Step> steps_;
  bool rebuild_;
  std::vector<std::unique_ptr<Member>> members_;
  std::vector<double> sample_costs_;  // for each network
  std::atomic<double> trained_ = 0;
};

}  // namespace medley
