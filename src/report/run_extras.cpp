// The sections that only some scenarios and methods have.
#include <algorithm>

#include "core/text.h"
#include "report/measures.h"
#include "report/pictures.h"
#include "report/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

constexpr size_t kMostRows = 24;

// The top left corner of a list of lists.
std::vector<std::vector<std::optional<double>>> corner_of(const Json& matrix) {
  std::vector<std::vector<std::optional<double>>> shares(std::min(matrix.size(), kMostRows));
  for (size_t row = 0; row < shares.size(); ++row) {
    for (const Json& value : matrix.at(row)) {
      if (shares[row].size() == kMostRows) break;
      shares[row].push_back(value.is_number() ? std::optional(value.get<double>()) : std::nullopt);
    }
  }
  return shares;
}

std::string cut_note(const Json& matrix) {
  return matrix.size() > kMostRows ? fmt::format(" These are the first {} of {}.", kMostRows, matrix.size()) : "";
}

Html stage_card(const Json& summary) {
  if (!summary.contains("stage_matrices") || summary.at("stage_matrices").empty()) return {};
  const Json& matrix = summary.at("stage_matrices").front();
  HeatMap map{.shares = corner_of(matrix)};
  for (size_t stage = 1; stage <= map.shares.size(); ++stage) {
    map.rows.push_back(fmt::format("after stage {}", stage));
    map.columns.push_back(std::to_string(stage));
  }
  std::string caption = "Accuracy in percent on each stage's test data. A column that fades was forgotten.";
  if (const std::optional forgetting = number_at(summary, "forgetting")) {
    caption += fmt::format(" Forgetting: {:.1f} points.", 100 * *forgetting);
  }
  return card("Stage matrix", draw(map), caption + cut_note(matrix));
}

Html parts_card(const Json& summary, const std::string& key, const char* title) {
  if (!summary.contains(key) || summary.at(key).empty()) return {};
  std::vector<Bar> bars;
  for (const auto& [name, accuracy] : summary.at(key).front().items()) {
    if (accuracy.is_number()) bars.push_back({name, accuracy.get<double>(), percent(accuracy.get<double>())});
  }
  return card(title, draw(bars, {0, 1}));
}

Html transfer_card(const RunFiles& run) {
  if (run.history.played.empty()) return {};
  const Moment& last = run.history.played.back();
  const Json::json_pointer place("/server/transfer_matrix");
  if (!last.line.contains(place)) return {};
  const Json& matrix = last.line.at(place);
  const Json& cohort = last.line.at("participants");
  HeatMap map{.shares = corner_of(matrix), .numbers = false};
  for (size_t row = 0; row < map.shares.size(); ++row) {
    const int64_t client = row < cohort.size() ? cohort.at(row).get<int64_t>() : static_cast<int64_t>(row);
    map.rows.push_back(run.roster.client_label(client));
    map.columns.push_back(run.roster.client_name(client));
  }
  return card("Transfer matrix", draw(map),
              fmt::format("In round {}, each row learnt from its filled columns.{}", last.round, cut_note(matrix)));
}

// The newest of each series of images/NAME-ROUND.png.
Html picture_cards(const RunFiles& run) {
  constexpr int64_t kMostEmbeddedBytes = int64_t{512} << 10U;
  std::map<std::string, fs::path> newest;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(run.folder / "images", absent)) {
    const std::string stem = entry.path().stem();
    if (entry.path().extension() != ".png" || !entry.is_regular_file()) continue;
    fs::path& kept = newest[stem.substr(0, stem.rfind('-'))];
    kept = std::max(kept, entry.path());
  }
  Html cards;
  int64_t room = kMostEmbeddedBytes;
  for (const auto& [name, file] : newest) {
    const std::string path = "images/" + file.filename().string();
    const auto size = static_cast<int64_t>(fs::file_size(file));
    const std::string title = capitalised(name) + " images";
    if (size > room) {
      cards +=
          card(title, link_to(path, path), fmt::format("At {}, it is too large for this page.", human_bytes(size)));
      continue;
    }
    room -= size;
    cards += card(title, embedded_png(read_file(file, size), title), "The newest that the server made: " + path);
  }
  return cards;
}

}  // namespace

Section scenario_section(const RunFiles& run) {
  return {"Scenario", side_by_side(stage_card(run.summary) +
                                   parts_card(run.summary, "accuracies_by_frequency", "Accuracy by class frequency") +
                                   parts_card(run.summary, "accuracies_by_corruption", "Accuracy by corruption"))};
}

Section server_section(const RunFiles& run) {
  return {"What was shared", side_by_side(transfer_card(run) + picture_cards(run))};
}

}  // namespace medley::report
