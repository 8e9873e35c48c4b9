#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "cli/command.h"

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

  void clear();

 private:
  bool live_;
  bool drawn_ = false;
};

/// Shows a run's progress with the time left: as a bar on a terminal, and elsewhere as a line for each round.
class TerminalObserver : public Observer {
 public:
  void note(const std::string& text) override { line_.print(text); }
  void warning(const std::string& text) override { line_.print("warning: " + text); }
  void progress(double done, int rounds) override;
  void round_ended(const RoundMetrics& metrics, int rounds) override;
  void run_started(const fs::path& folder) override;
  void run_ended() override { line_.clear(); }
  void downloaded(const std::string& file, int64_t bytes, int64_t total) override;

 private:
  std::string status(double done, int rounds) const;

  StatusLine line_;
  std::chrono::steady_clock::time_point began_;
  std::optional<double> done_at_first_;
  std::string headline_;
};

/// "Run folder: /the/whole/path", on standard output.
void print_path(std::string_view title, const fs::path& path);

void print_run(const RunResult& result, const RunOptions& options);

}  // namespace medley::cli
