#include "report/run/tensorboard.h"

#include <chrono>
#include <cmath>

#include "formats/protobuf/event_file.h"
#include "records/results.h"

namespace medley {
namespace {

constexpr std::string_view kPrefix = "events.out.tfevents.";

void add_scalars(const std::string& tag, const Json& value, Named<float>& scalars) {
  if (value.is_number() && std::isfinite(value.get<double>())) {
    scalars.emplace_back(tag, value.get<float>());
  } else if (value.is_object()) {
    for (const auto& [key, member] : value.items()) add_scalars(fmt::format("{}/{}", tag, key), member, scalars);
  }
}

std::string record_of_round(double time, const RoundMetrics& line) {
  const Json json = to_json(line);
  Named<float> scalars;
  for (const auto& [key, value] : json.items()) {
    if (key != "format" && key != "round") add_scalars(key, value, scalars);
  }
  return scalar_event(time, line.round, scalars);
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

}  // namespace

EventLog::EventLog(const fs::path& run_folder, const std::vector<RoundMetrics>& lines_so_far) {
  const fs::path folder = run_folder / "tensorboard";
  fs::create_directories(folder);
  // A TensorBoard that is already watching moves on to a file with a later name, and drops what it has at a "start".
  // It stalls if the file that it was reading is gone, so that one is only emptied.
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with(kPrefix)) fs::resize_file(entry, 0);
  }
  double time = now();
  file_ = folder / fmt::format("{}{:.6f}.medley", kPrefix, time);
  for (const RoundMetrics& line : lines_so_far) time -= line.seconds;
  std::string records = first_events(time);
  for (const RoundMetrics& line : lines_so_far) {
    time += line.seconds;
    records += record_of_round(time, line);
  }
  OutputFile(file_, OutputFile::Mode::kReplace).write(records);
}

void EventLog::add(const RoundMetrics& line) {
  OutputFile(file_, OutputFile::Mode::kAppend).write(record_of_round(now(), line));
}

}  // namespace medley
