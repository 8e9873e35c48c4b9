#pragma once

#include "core/threads/run_context.h"
#include "federation/simulation.h"
#include "medley/run.h"

namespace medley {

/// One call of the public interface. While this exists, the thread works for a run of its own.
class ApiCall {
 public:
  /// Throws InputError if the options ask for a GPU, and there is none.
  explicit ApiCall(const RunOptions& options);

  /// The built-in ones and the options' own.
  const Methods& methods() const { return methods_; }
  Observer& observer() { return options_.observer != nullptr ? *options_.observer : nobody_; }
  void warn_of(const Names& warnings);
  HostOptions hosting() const;

  Config config_of(const Study& study) const;
  /// Runs an experiment to its end. If it stops short, the observer is told how to go on.
  RunResult finish(const Experiment& experiment, const RunFolder& folder);

 private:
  const RunOptions& options_;
  RunContext context_;
  RunScope scope_{context_};
  Methods methods_;
  Observer nobody_;
};

/// A study's settings, with the one that makes its arrays the data.
Names settings_of(const Study& study);

}  // namespace medley
