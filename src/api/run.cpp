#include "medley/run.h"

#include <fmt/chrono.h>

#include <ctime>

#include "api/call.h"
#include "federation/extension.h"
#include "federation/ranks.h"
#include "federation/server/profile_summary.h"
#include "report/run/profile_tables.h"
#include "transport/world.h"

namespace medley {
namespace {

// Making the folder is what claims its name, so runs that start in the same second get one each.
fs::path new_folder(const std::string& method) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string name = fmt::format("runs/{}-{:%Y%m%d-%H%M%S}", method, local);
  for (int copy = 1;; ++copy) {
    const fs::path path = copy == 1 ? name : fmt::format("{}-{}", name, copy);
    std::error_code error;
    if (fs::create_directories(path, error)) return path;
    if (error) throw InputError("cannot create {}: {}. Choose a folder with --out", path.string(), error.message());
  }
}

}  // namespace

Cluster::Cluster() : world_(World::launched() ? std::make_unique<World>() : nullptr) {}

Cluster::~Cluster() {
  if (world_ && world_->place().rank == 0) dismiss_ranks(*world_);
}

bool Cluster::serve(const RunOptions& options) {
  if (!world_ || world_->place().rank == 0) return false;
  const ApiCall call(options);
  follow_rank_zero(*world_, call.methods());
  return true;
}

RunResult run(const Study& study, const fs::path& out, const RunOptions& options) {
  ApiCall call(options);
  Config config = call.config_of(study);
  if (!out.empty()) RunFolder::require_free(out);  // before the data, which may take long
  const Experiment experiment = prepare(std::move(config), call.methods(), study.arrays);
  return call.finish(experiment, RunFolder::create(out.empty() ? new_folder(experiment.method.name) : out, experiment));
}

RunResult resume(const fs::path& folder, const Resumption& resumption, const RunOptions& options) {
  ApiCall call(options);
  const RunFolder opened = RunFolder::open(folder);
  return call.finish(opened.load_experiment(call.methods(), resumption.rounds, resumption.arrays), opened);
}

RunResult extend(const fs::path& folder, const Extension& extension, const fs::path& out, const RunOptions& options) {
  ApiCall call(options);
  const auto [experiment, further] = begin_extension(RunFolder::open(folder), extension, out, call.methods());
  return call.finish(experiment, further);
}

std::string describe_profile(const fs::path& folder) {
  std::string text;
  read_versioned(folder / kProfileFile, 1, [&](const Json& json) { text = report::profile_tables(json); });
  return text;
}

}  // namespace medley
