#pragma once

#include <chrono>
#include <mutex>

#include "federation/plan/experiment.h"

namespace medley {

/// The step before round 1, which may take hours. Each client's progress is saved between epochs, apart from the
/// checkpoints, so that the step can be asked for again and goes on from there. Different clients may use it at once.
class Pretraining {
 public:
  /// Beside checkpoints/. It is of no use once the step's checkpoint is durable.
  static constexpr const char* kFolder = "pretraining";

  /// With an empty `folder`, nothing is saved.
  Pretraining(const Experiment& experiment, fs::path folder) : experiment_(experiment), folder_(std::move(folder)) {}

  void run(Context& context);

 private:
  using Clock = std::chrono::steady_clock;

  fs::path file_of(int client) const;
  Array origin_of(const Context& context);
  TrainingPosition restore(Context& context);
  void save(const Context& context, const TrainingPosition& position);

  const Experiment& experiment_;
  fs::path folder_;
  Clock::time_point began_ = Clock::now();
  std::once_flag hashed_;
  std::string data_sha256_;
};

}  // namespace medley
