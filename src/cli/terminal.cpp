#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "core/text.h"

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
  if (accuracy_) text += fmt::format("  accuracy {:.2f}%", 100 * *accuracy_);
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

void TerminalObserver::round_ended(const RoundRecord& record, int rounds) {
  if (record.evaluation) accuracy_ = record.evaluation->accuracy();
  if (line_.live()) return progress(record.round, rounds);
  if (!record.evaluation) accuracy_.reset();  // A line that stays must not show an earlier round's figure.
  line_.print(status(record.round, rounds));
}

Json run_on_terminal(const Experiment& experiment, const RunFolder& folder, const Arguments& arguments) {
  const RunOptions options{.workers = static_cast<int>(arguments.number("--workers").value_or(0))};
  TerminalObserver observer;
  try {
    return run(experiment, folder, options, observer);
  } catch (const InputError&) {
    throw;
  } catch (const Diverged&) {
    throw;  // It would do so again.
  } catch (const std::exception&) {
    observer.note("To go on from the last checkpoint: medley resume " + shell_word(folder.path().string()));
    throw;
  }
}

}  // namespace medley::cli
