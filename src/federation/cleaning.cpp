#include "federation/cleaning.h"

#include "federation/checkpoint/checkpoints.h"
#include "federation/plan/options.h"
#include "report/run/run_files.h"

namespace medley {
namespace {

int64_t bytes_in(const fs::path& folder) {
  int64_t bytes = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder))
    bytes += entry.is_regular_file() ? static_cast<int64_t>(entry.file_size()) : 0;
  return bytes;
}

}  // namespace

int64_t remove_spare_checkpoints(const RunFolder& folder, Keeping keeping) {
  const report::RunFiles run = report::read_run(folder.path());
  const std::string name = folder.path();
  if (run.info.served)
    throw InputError("{} is a server's run, whose sites may still need its earlier checkpoint", name);
  if (!run.finished()) throw InputError("{} has not finished", name);
  if (keeping == Keeping::kNothing && (run.info.earlier_rounds > 0 || run.summary.privacy)) {
    throw InputError("{} could not be run again, since it {}", name,
                     run.summary.privacy ? "has spent a privacy budget" : "extends another run");
  }
  Checkpoints checkpoints(folder.checkpoints());
  const int64_t before = bytes_in(folder.checkpoints());
  std::vector<int> rounds;
  if (keeping == Keeping::kLast) {
    if (const std::optional<Manifest> last = checkpoints.recover({})) rounds.push_back(last->round);
    const std::string asked = run.setting(options::kKeepBest.key);
    const std::string patience = run.setting(options::kPatience.key);
    if (run.summary.best_round && (asked.empty() ? !patience.empty() && patience != "0" : asked == "true"))
      rounds.push_back(run.summary.best_round->round);
  }
  checkpoints.keep_only(rounds);
  return before - bytes_in(folder.checkpoints());
}

}  // namespace medley
