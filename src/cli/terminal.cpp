#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

namespace medley::cli {
namespace {

bool stderr_is_terminal() {
  const char* term = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void put(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

StatusLine::StatusLine() : live_(stderr_is_terminal()) {}

void StatusLine::draw(double fraction, const std::string& text) {
  if (!live_) return;
  // A line that wraps could not be drawn over, so the bar gives way first and then the text.
  const int room = terminal_columns() - 1;
  const int width = std::clamp(room - static_cast<int>(text.size()) - 1, 0, 28);
  const auto filled = static_cast<int>(std::lround(std::clamp(fraction, 0.0, 1.0) * width));
  put(fmt::format("\r{:█<{}}{:░<{}} {:.{}}\x1b[K", "", filled, "", width - filled, text,
                  std::max(room - width - 1, 0)));
  drawn_ = true;
}

void StatusLine::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

void StatusLine::print(const std::string& text) {
  clear();
  put(printable(abridged(text)) + '\n');
}

std::string TerminalObserver::status(double done, int rounds) const {
  std::string text = fmt::format("round {}/{}", static_cast<int>(done), rounds);
  if (!headline_.empty()) text += "  " + headline_;
  if (const double covered = done - done_at_first_.value_or(done); covered > 0) {
    const double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count();
    text += fmt::format("  {} left", human_duration(elapsed / covered * (rounds - done)));
  }
  return text;
}

void TerminalObserver::progress(double done, int rounds) {
  if (!done_at_first_) {
    done_at_first_ = done;
    began_ = std::chrono::steady_clock::now();
  }
  line_.draw(done / rounds, status(done, rounds));
}

void TerminalObserver::run_started(const fs::path& /*folder*/) {
  done_at_first_.reset();
  headline_.clear();
}

void TerminalObserver::round_ended(const RoundMetrics& metrics, int rounds) {
  // A line that stays must not show an earlier round's figure.
  if (!metrics.scores.test.empty() || !line_.live()) headline_ = describe_headline(metrics.scores.test);
  if (!line_.live()) return line_.print(status(metrics.round, rounds));
  progress(metrics.round, rounds);
}

void TerminalObserver::downloaded(const std::string& file, int64_t bytes, int64_t total) {
  line_.draw(total > 0 ? static_cast<double>(bytes) / static_cast<double>(total) : 0, file + "  " + human_bytes(bytes));
}

void print_path(std::string_view title, const fs::path& path) {
  fmt::print("{}: {}\n", title, printable(fs::absolute(path).string()));
}

void print_run(const RunResult& result, const RunOptions& options) {
  fmt::print("{}{}", describe_run(result.summary), options.profile ? '\n' + describe_profile(result.folder) : "");
  if (const std::optional<Performance> performance = find_performance(result.folder))
    fmt::print("{}", describe_performance(*performance));
  print_path("Run folder", result.folder);
}

}  // namespace medley::cli
