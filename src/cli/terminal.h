#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/command.h"
#include "runtime/run.h"

namespace medley::cli {

/// One line on standard error that is drawn again and again, if that is a terminal.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { clear(); }

  bool live() const { return live_; }
  /// A bar filled to `fraction`, then `text`.
  void draw(double fraction, const std::string& text);
  /// Prints a line that stays.
  void print(const std::string& text);

 private:
  void clear();

  bool live_;
  bool drawn_ = false;
};

/// Shows a run's progress with the time left: as a bar on a terminal, and elsewhere as a line for each round.
class TerminalObserver : public Observer {
 public:
  void note(const std::string& text) override { line_.print(text); }
  void warning(const std::string& text) override { line_.print("warning: " + text); }
  void progress(double done, int rounds) override;
  void round_ended(const RoundRecord& record, int rounds) override;

 private:
  std::string status(double done, int rounds) const;

  StatusLine line_;
  std::chrono::steady_clock::time_point began_;
  std::optional<double> done_at_first_;
  std::optional<double> accuracy_;
};

/// Runs an experiment with progress on the terminal. If it stops short, the user is told how to go on.
Json run_on_terminal(const Experiment& experiment, const RunFolder& folder, const Arguments& arguments);

}  // namespace medley::cli
