#include "sites/server/attendance.h"

#include <fstream>

#include "federation/client/local_clients.h"
#include "sites/folder.h"

namespace medley::sites {
namespace {

constexpr int kAttendanceFormat = 1;

fs::path record_in(const fs::path& run) { return server_papers(run) / "attendance.jsonl"; }

class ReplayedClients : public LocalClients {
 public:
  ReplayedClients(const Experiment& experiment, const RunFolder& folder, const std::map<int, Absences>& attendance)
      : LocalClients(experiment, folder.checkpoints(), budget_for(experiment, {.workers = 0})),
        attendance_(attendance),
        folder_(folder.checkpoints()),
        saved_{.parties = std::vector<SavedState>(experiment.setup.clients + 1)} {
    expect(0);
  }

  void exchange(std::span<const Call> calls, const Receiver& receive) override {
    std::vector<Call> answered;
    std::vector<size_t> places;
    for (size_t place = 0; place < calls.size(); ++place) {
      const auto absent = answers_left_.find(calls[place].client);
      if (absent != answers_left_.end() && absent->second-- <= 0) continue;
      answered.push_back(calls[place]);
      places.push_back(place);
    }
    LocalClients::exchange(answered, [&](size_t call, std::string reply) { receive(places[call], std::move(reply)); });
  }

  void begin_round(int round, const std::vector<int>& cohort, int passes,
                   const std::function<void(double)>& progress) override {
    expect(round);
    LocalClients::begin_round(round, cohort, passes, progress);
  }

  void restore(const Manifest& manifest) override { LocalClients::restore(saved_ = manifest); }

  std::vector<SavedState> save(int round) override {
    std::vector<SavedState> states = LocalClients::save(round);
    for (const auto& [site, left] : answers_left_) {
      if (!states.at(site).file.empty() && states[site] != saved_.parties[site + 1])
        fs::remove(folder_ / states[site].file);
      states[site] = saved_.parties[site + 1];
    }
    saved_.round = round;
    std::ranges::copy(states, saved_.parties.begin() + 1);
    if (!answers_left_.empty()) LocalClients::restore(saved_);
    return states;
  }

  bool keep_own_state() const override { return true; }  // so that every round is saved

 private:
  void expect(int round) { answers_left_ = attendance_.contains(round) ? attendance_.at(round) : Absences(); }

  const std::map<int, Absences>& attendance_;
  fs::path folder_;
  Manifest saved_;
  Absences answers_left_;
};

}  // namespace

void record_attendance(const fs::path& run, int round, const Absences& absences, int sites) {
  Json line{{"format", kAttendanceFormat}, {"round", round}, {"present", Json::array()}, {"absent", Json::array()}};
  for (int site = 0; site < sites; ++site) {
    if (!absences.contains(site)) line["present"].push_back(site);
  }
  for (const auto& [site, answered] : absences) line["absent"].push_back({{"site", site}, {"answered", answered}});
  // A line that a crash cut short belongs to a round that is played again. It must not run into the next.
  std::ifstream so_far(record_in(run), std::ios::binary);
  const bool torn = so_far.seekg(-1, std::ios::end) && so_far.get() != '\n';
  OutputFile(record_in(run), OutputFile::Mode::kAppend).write((torn ? "\n" : "") + json_text(line));
  sync_to_disk(record_in(run));
}

std::map<int, Absences> read_attendance(const fs::path& run) {
  std::map<int, Absences> rounds;
  std::ifstream file(record_in(run));
  for (std::string line; std::getline(file, line);) {
    if (!Json::accept(line)) continue;
    parse_versioned(line, record_in(run).string(), kAttendanceFormat, [&](const Json& json) {
      const int round = json.at("round");
      rounds.erase(round);
      for (const Json& absent : json.at("absent")) rounds[round][absent.at("site")] = absent.at("answered");
    });
  }
  return rounds;
}

RunSummary replay(const Experiment& experiment, const std::map<int, Absences>& attendance, const RunFolder& folder,
                  Observer& observer) {
  ReplayedClients pool(experiment, folder, attendance);
  return drive(experiment, folder, pool, observer);
}

}  // namespace medley::sites
