// The tiny federation as a server and sites, each a process of its own.
#pragma once

#include <csignal>
#include <thread>

#include "support/kits.h"
#include "support/process.h"
#include "support/suite.h"

namespace medley::test {

inline Names as_flags(const Names& settings) {
  Names words;
  for (const std::string& setting : settings) words.insert(words.end(), {"--set", setting});
  return words;
}

class Deployment {
 public:
  static constexpr int kServer = Kit::kServerParty;
  /// For a test that ends the run when it has seen enough, with finish_soon().
  static constexpr const char* kUntilStopped = "rounds=20000";

  /// Provisions for the loopback address, or for `host`.
  Deployment(TinyFederation& federation, const Names& settings, const std::string& host = "127.0.0.1")
      : federation_(federation),
        settings_(Names{"sites.deadline_seconds=600", "sites.reconnect_seconds=600"} + settings) {
    const Outcome made =
        run(Names{"provision", "tiny.toml", "--out", "kits", "--address", Address{host, port_.address().port}.text()} +
            as_flags(settings_));
    if (made.status != 0) throw RunError("{}", made.err);
    sites_ = Kit::open(kit(kServer)).sites;
  }

  int sites() const { return sites_; }
  fs::path kit(int party) const { return federation_.scratch() / "kits" / Kit::name_of(party); }
  fs::path out(int party) const { return federation_.scratch() / Kit::name_of(party); }
  Process& operator[](int party) { return *processes_.at(party); }
  Outcome run(const Names& words) const { return run_medley(federation_.scratch(), words); }

  /// Starts a party, and kills the process that it had. The server cannot see the data.
  Process& start(int party) {
    processes_.erase(party);
    Names words =
        party == kServer ? Names{"serve", kit(party), "--set", "data.path=nowhere"} : Names{"join", kit(party)};
    words = words + Names{"--out", out(party)} + arguments[party];
    Launch launch;
    if (const Names& prefix = wrappers[party]; !prefix.empty()) {
      launch.program = prefix.front();
      words = Names(prefix.begin() + 1, prefix.end()) + Names{bin_dir() / "medley"} + words;
    }
    return *(processes_[party] = std::make_unique<Process>(federation_.scratch(), words, launch));
  }

  void start_all() {
    for (int party = kServer; party < sites_; ++party) start(party);
  }

  /// Those that the server has written down, of which the last may not be committed.
  int rounds_done() const {
    const fs::path metrics = out(kServer) / "metrics.jsonl";
    return fs::exists(metrics) ? static_cast<int>(std::ranges::count(read(metrics), '\n')) : 0;
  }

  /// Throws if the server ends first.
  void await(const std::function<bool()>& condition) {
    const auto patiently = [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      return condition();
    };
    if (!(*this)[kServer].await(patiently)) throw RunError("the server ended: {}", (*this)[kServer].finish().err);
  }

  void await_rounds(int more) {
    await([this, goal = rounds_done() + more] { return rounds_done() >= goal; });
  }

  /// Waits for every party to end well, and returns the server's summary.
  Json finish() {
    for (const auto& [party, process] : processes_) {
      const Outcome outcome = process->finish();
      if (outcome.status != 0) throw RunError("{} ended with {}: {}", Kit::name_of(party), outcome.status, outcome.err);
    }
    return summary_in(out(kServer));
  }

  /// Restarts the server with an end two rounds away. It requires every site, since one that missed the end would go
  /// on dialling.
  Json finish_soon() {
    processes_.erase(kServer);
    arguments[kServer] =
        arguments[kServer] + as_flags({fmt::format("rounds={}", rounds_done() + 2),
                                       fmt::format("sites.quorum={}", sites_), "sites.deadline_seconds=600"});
    start(kServer);
    return finish();
  }

  /// Of a simulation of as many rounds as the summary's.
  std::string simulated_digest(const Json& summary, const Names& more = {}) {
    return federation_.run(settings_ + Names{"rounds=" + summary.at("rounds").dump()} + more).digest();
  }

  std::map<int, Names> arguments;  ///< Further ones for a party.
  std::map<int, Names> wrappers;   ///< A command that starts a party.

 private:
  TinyFederation& federation_;
  Names settings_;
  ReservedPort port_;
  int sites_ = 0;
  std::map<int, std::unique_ptr<Process>> processes_;
};

}  // namespace medley::test
