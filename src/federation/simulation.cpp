#include "federation/simulation.h"

#include "federation/client/local_clients.h"
#include "federation/coefficients.h"
#include "federation/ranks.h"
#include "federation/trained.h"

namespace medley {

RunSummary simulate(const Experiment& experiment, const RunFolder& folder, const HostOptions& options,
                    Observer& observer) {
  const std::unique_ptr<ClientPool> pool =
      options.world != nullptr
          ? clients_on_ranks(*options.world, experiment, folder, options)
          : std::make_unique<LocalClients>(experiment, folder.checkpoints(), budget_for(experiment, options));
  RunSummary summary = drive(experiment, folder, *pool, observer);
  if (has_coefficients(experiment))
    write_coefficients(experiment, last_for_evaluation(experiment, folder), folder.path(), observer);
  return summary;
}

}  // namespace medley
