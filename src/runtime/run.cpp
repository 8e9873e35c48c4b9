#include "runtime/run.h"

#include "runtime/coefficients.h"
#include "runtime/local_members.h"
#include "runtime/ranks.h"
#include "runtime/trained.h"

namespace medley {

Json run(const Experiment& experiment, const RunFolder& folder, const RunOptions& options, Observer& observer) {
  std::unique_ptr<Members> members = Ranks::members(experiment, folder, options);
  if (!members)
    members = std::make_unique<LocalMembers>(experiment, folder.checkpoints(), budget_for(experiment, options));
  const Json summary = drive(experiment, folder, *members, observer);
  if (has_coefficients(experiment))
    write_coefficients(experiment, last_for_evaluation(experiment, folder), folder.path(), observer);
  return summary;
}

}  // namespace medley
