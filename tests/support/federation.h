// Small federations that run inside the test's own process.
#pragma once

#include <functional>

#include "federation/plan/options.h"
#include "federation/simulation.h"
#include "federation/wire/wire.h"
#include "support/files.h"
#include "transport/transport.h"

namespace medley::test {

struct Finished {
  fs::path folder;
  Json summary;
  std::vector<Json> rounds;
  std::vector<std::string> warnings;

  std::string digest() const { return summary.at("digest"); }
};

/// The federation of write_tiny_federation, under changing settings.
class TinyFederation {
 public:
  explicit TinyFederation(const std::vector<Method>& extra_methods = {});

  const Scratch& scratch() const { return scratch_; }
  Experiment prepare(const Names& settings) const;
  /// With these numbers of training and test samples for each client.
  Experiment prepare(const Names& settings, const std::vector<std::pair<int, int>>& sizes) const;
  Finished run(const Experiment& experiment, const HostOptions& options = {});
  Finished run(const Names& settings, const HostOptions& options = {}) { return run(prepare(settings), options); }
  Finished resume(const fs::path& folder, int64_t rounds) const;

 private:
  Scratch scratch_;
  fs::path config_;
  Methods methods_;
  int runs_ = 0;
};

/// Clients whose answers the test writes.
class ScriptedClients : public Transport {
 public:
  using Script = std::function<wire::Response(int client, const wire::Request& request)>;

  explicit ScriptedClients(Script script) : script_(std::move(script)) {}
  void exchange(std::span<const Call> calls, const Receiver& receive) override;

 private:
  Script script_;
};

/// An answer to a step, with losses of zero.
wire::Response answer(const Protocol& protocol, const Message& up, const std::string& step = "train");

Tensor floats(const std::vector<float>& values, const Shape& shape = {-1});
Tensor integers(const std::vector<int64_t>& values);
/// Standard normal values.
Tensor noise(const Shape& shape, Stream& stream);
std::vector<double> values_of(const Tensor& tensor);

/// Matches a list of numbers, each within `tolerance`.
inline auto near(const std::vector<double>& expected, double tolerance = 1e-6) {
  return testing::Pointwise(testing::DoubleNear(tolerance), expected);
}

}  // namespace medley::test
