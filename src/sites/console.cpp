#include "sites/console.h"

#include <fmt/chrono.h>

#include <cstdio>

#include "core/text.h"

namespace medley::sites {
namespace {

std::string json_line(const Event& event) {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  Json entry{{"format", 1},
             {"time", fmt::format("{:%FT%TZ}", now)},
             {"level", event.warning ? "warning" : "info"},
             {"event", event.name}};
  if (!event.party.empty()) entry["party"] = event.party;
  entry["message"] = abridged(event.text);
  return json_text(entry);
}

}  // namespace

void Console::copy_to(const fs::path& file) {
  const std::scoped_lock lock(mutex_);
  copy_ = std::make_unique<OutputFile>(file, OutputFile::Mode::kAppend);
}

void Console::tell(const Event& event) {
  std::string text = (event.warning ? "warning: " : "") + printable(abridged(event.text));
  std::ranges::replace(text, '\n', ' ');  // A peer's words must not pass for a line of ours.
  std::fputs((json_ ? json_line(event) : text + '\n').c_str(), stderr);
  record(event);
}

void Console::record(const Event& event) {
  const std::scoped_lock lock(mutex_);
  try {
    if (copy_) copy_->write(json_line(event));
  } catch (const RunError&) {
    copy_.reset();  // The ledger and the checkpoints are on the same disk, and will say so.
  }
}

Report Console::report() {
  return [this](const Event& event) { tell(event); };
}

void Console::watch_expiry(const Kit& kit, const Credentials& credentials) {
  constexpr int kNoticeDays = 30;
  if (credentials.expires > pki::Period::of_days(kNoticeDays).until) return;
  tell({true, "expiry", kit.name(),
        fmt::format("the certificate of {} expires at {:%FT%TZ}; have it renewed", kit.name(), credentials.expires)});
}

void Console::round_ended(const RoundMetrics& metrics, int rounds) {
  std::string text = fmt::format("round {}/{}", metrics.round, rounds);
  if (metrics.scores.test.headline().second) text += "  " + describe_headline(metrics.scores.test);
  tell({.name = "round", .text = text});
}

}  // namespace medley::sites
