#include "records/history.h"

#include <charconv>
#include <fstream>

#include "records/results.h"

namespace medley::report {
namespace {

// Calls `take` with each key of a line's outermost object, and the rest of the line from its value on. Every line must
// be summed and few are drawn, and parsing them all would take most of a long run's report.
template <class Take>
void skim(std::string_view line, const Take& take) {
  int depth = 0;
  for (size_t at = 0; at < line.size(); ++at) {
    const char c = line[at];
    if (c == '{') ++depth;
    if (c == '}') --depth;
    if (c != '"') continue;
    const size_t begin = ++at;
    while (at < line.size() && line[at] != '"') at += line[at] == '\\' ? 2 : 1;
    if (depth != 1) continue;
    const size_t colon = line.find_first_not_of(' ', at + 1);
    if (colon != std::string_view::npos && line[colon] == ':') {
      take(line.substr(begin, at - begin), line.substr(std::min(line.find_first_not_of(' ', colon + 1), line.size())));
    }
  }
}

double leading_number(std::string_view text) {
  double value = 0;
  std::from_chars(text.begin(), text.end(), value);
  return value;
}

// Keeps the first, the last and every stride-th of the lines that it is offered. The stride doubles as they come, so
// runs of unlike lengths keep rounds in common.
class Downsampler {
 public:
  void offer(const History& so_far, const std::string& text) {
    if (!kept_.empty() && !due(kept_.back())) kept_.pop_back();
    kept_.push_back({.count = ++offered_,
                     .round = so_far.rounds,
                     .bytes = so_far.bytes_up + so_far.bytes_down,
                     .seconds = so_far.seconds,
                     .text = text});
    if (kept_.size() <= kMost) return;
    stride_ *= 2;
    std::erase_if(kept_, [&](const Kept& line) { return !due(line) && line.count != offered_; });
  }

  std::vector<LoggedRound> parsed(const fs::path& file) const {
    std::vector<LoggedRound> rounds;
    for (const Kept& kept : kept_) {
      RoundMetrics line = std::move(parse_metrics(kept.text + '\n', file, kept.round).front());
      if (kept.count != offered_) line.participants = {};  // The bulk of a line, where clients are many.
      rounds.push_back({.round = kept.round, .bytes = kept.bytes, .seconds = kept.seconds, .line = std::move(line)});
    }
    return rounds;
  }

 private:
  static constexpr size_t kMost = 256;

  struct Kept {
    int64_t count;
    int64_t round;
    double bytes;
    double seconds;
    std::string text;
  };

  bool due(const Kept& line) const { return line.count == 1 || line.count % stride_ == 0; }

  std::vector<Kept> kept_;
  int64_t offered_ = 0;
  int64_t stride_ = 1;
};

}  // namespace

History read_history(const fs::path& file) {
  History history;
  std::ifstream stream(file, std::ios::binary);
  if (!stream && fs::exists(file)) throw InputError("cannot read {}", file.string());
  Downsampler played;
  Downsampler evaluated;
  for (std::string line; std::getline(stream, line) && !stream.eof();) {
    if (line.empty()) continue;
    bool scored = false;
    skim(line, [&](std::string_view key, std::string_view value) {
      if (key == "accuracy") scored = true;
      if (key == "seconds") history.seconds += leading_number(value);
      if (key == "bytes_up") history.bytes_up += leading_number(value);
      if (key == "bytes_down") history.bytes_down += leading_number(value);
    });
    ++history.rounds;
    played.offer(history, line);
    if (scored) evaluated.offer(history, line);
  }
  history.played = played.parsed(file);
  history.evaluated = evaluated.parsed(file);
  return history;
}

}  // namespace medley::report
