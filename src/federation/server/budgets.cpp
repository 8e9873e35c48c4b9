#include "federation/server/budgets.h"

#include "medley/errors.h"
#include "privacy/options.h"
#include "privacy/spending.h"

namespace medley {

int clients_with_a_budget(const Plan& plan) {
  const auto able = std::ranges::count_if(plan.data_summary.clients,
                                          [](const ClientSummary& client) { return client.train_samples >= 2; });
  return able > 0 ? static_cast<int>(able) : plan.setup.clients;
}

void require_budget_left(const Plan& plan, const std::filesystem::path& folder) {
  const Config& config = plan.config();
  if (!has_noise(config)) return;
  const privacy::Spending spending(config, plan.setup.clients, folder / privacy::Spending::kFolder);
  int spent = 0;
  for (int client = 0; client < plan.setup.clients; ++client) spent += spending.can_release(client) ? 0 : 1;
  if (spent < clients_with_a_budget(plan)) return;
  throw InputError("every client of {} has spent its privacy budget of ε = {}, so nothing more may be sent",
                   folder.string(), config[options::kEpsilon]);
}

}  // namespace medley
