// The sections that only some scenarios and methods have.
#include <algorithm>
#include <cmath>

#include "core/files.h"
#include "core/text.h"
#include "report/measures.h"
#include "report/pictures.h"
#include "report/run/run_sections.h"
#include "report/wording.h"

namespace medley::report {
namespace {

constexpr size_t kMostRows = 24;

std::string cut_note(size_t rows) {
  return rows > kMostRows ? fmt::format(" These are the first {} of {}.", kMostRows, rows) : "";
}

Html stage_card(const RunSummary& summary) {
  if (summary.stage_matrices.empty()) return {};
  const StageMatrix& matrix = summary.stage_matrices.front().second;
  HeatMap map;
  for (const std::vector<Figure>& row : std::span(matrix).first(std::min(matrix.size(), kMostRows))) {
    map.shares.emplace_back(row.begin(), row.begin() + std::min<int64_t>(std::ssize(row), kMostRows));
    map.rows.push_back(fmt::format("after stage {}", map.shares.size()));
    map.columns.push_back(std::to_string(map.shares.size()));
  }
  std::string caption = "Accuracy in percent on each stage's test data. A column that fades was forgotten.";
  if (summary.forgetting) caption += fmt::format(" Forgetting: {:.1f} points.", 100 * *summary.forgetting);
  return card("Stage matrix", draw(map), caption + cut_note(matrix.size()));
}

Html parts_card(const Named<Named<Figure>>& by_predictor, const char* title) {
  if (by_predictor.empty()) return {};
  std::vector<Bar> bars;
  for (const auto& [name, accuracy] : by_predictor.front().second) {
    if (accuracy) bars.push_back({name, *accuracy, percent(accuracy)});
  }
  return card(title, draw(bars, {0, 1}));
}

Html transfer_card(const RunFiles& run) {
  if (run.history.played.empty()) return {};
  const LoggedRound& last = run.history.played.back();
  const Array matrix = value_of(last.line.server, "transfer_matrix");
  if (matrix.shape().size() != 2) return {};
  const size_t rows = matrix.shape()[0];
  const size_t columns = matrix.shape()[1];
  const std::vector<int>& cohort = last.line.participants;
  HeatMap map{.numbers = false};
  for (size_t row = 0; row < std::min(rows, kMostRows); ++row) {
    std::vector<Figure>& shares = map.shares.emplace_back();
    for (const double share : matrix.values<double>().subspan(row * columns, std::min(columns, kMostRows)))
      shares.push_back(std::isnan(share) ? std::nullopt : Figure(share));
    const int64_t client = row < cohort.size() ? cohort[row] : static_cast<int64_t>(row);
    map.rows.push_back(run.info.client_label(client));
    map.columns.push_back(run.info.client_name(client));
  }
  return card("Transfer matrix", draw(map),
              fmt::format("In round {}, each row learnt from its filled columns.{}", last.round, cut_note(rows)));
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
                                   parts_card(run.summary.scores.by_frequency, "Accuracy by class frequency") +
                                   parts_card(run.summary.scores.by_corruption, "Accuracy by corruption"))};
}

Section server_section(const RunFiles& run) {
  return {"What was shared", side_by_side(transfer_card(run) + picture_cards(run))};
}

}  // namespace medley::report
