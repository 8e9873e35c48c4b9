#include "runtime/run.h"

#include "runtime/local_members.h"
#include "runtime/ranks.h"

namespace medley {

Json run(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer) {
  std::unique_ptr<Members> members = Ranks::members(experiment, folder, options);
  if (!members)
    members = std::make_unique<LocalMembers>(experiment, folder.checkpoints(), budget_for(experiment, options));
  return drive(experiment, folder, *members, observer);
}

}  // namespace medley
