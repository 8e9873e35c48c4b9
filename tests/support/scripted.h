// For tests of one half of a method.
#pragma once

#include "federation/checkpoint/checkpoints.h"
#include "federation/server/coordinator.h"
#include "support/federation.h"

namespace medley::test {

/// Plays a round of `server` against clients that upload what the test says, given what they were sent.
inline RoundRecord play(const Experiment& experiment, Server& server,
                        const std::function<Message(int client, const Message& down)>& upload) {
  ScriptedClients clients([&](int client, const wire::Request& request) {
    return answer(experiment.protocol, upload(client, Message(request.down)));
  });
  Coordinator round(experiment, clients, 1);
  server.round(round);
  return round.record();
}

/// A copy of what a server or a client would save.
template <class Party>
Tensors state_of(Party& party) {
  State state = State::saving();
  party.state(state);
  Tensors copies = Message(state.arrays()).fields();
  for (auto& [name, tensor] : copies) tensor = tensor.clone();
  return copies;
}

/// One client with its model, outside any run.
struct LoneClient {
  LoneClient(const Experiment& of, int number)
      : experiment(of), id(number), model(of.setup.initial_model(number)), half(of.method.client(of.setup)) {}

  Message handle(const Message& down, const std::string& step = "train") {
    Context context(experiment.setup, model, {.client = id, .data = experiment.training_data(id)});
    const Message up = half->handle(step, down, context);
    losses = context.losses();
    return up;
  }

  const Experiment& experiment;
  int id;
  Model model;
  std::unique_ptr<Client> half;
  Losses losses;
};

/// What a new server sends in its first round.
inline Message first_message(const Experiment& experiment) {
  Message first;
  ScriptedClients clients([&](int /*client*/, const wire::Request& request) {
    first = Message(request.down);
    return wire::Response{.skipped = "it only listens"};
  });
  Coordinator round(experiment, clients, 1);
  experiment.method.server(experiment.setup)->round(round);
  return first;
}

/// The hash of each client's last saved state.
inline Names client_hashes(const Finished& run) {
  const Manifest manifest = Checkpoints(run.folder / "checkpoints").recover({}).value();
  Names hashes;
  for (const SavedState& state : std::span(manifest.parties).subspan(1)) hashes.push_back(state.sha256);
  return hashes;
}

}  // namespace medley::test
