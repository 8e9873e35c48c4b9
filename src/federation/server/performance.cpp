#include "federation/server/performance.h"

#include "federation/client/performance_sums.h"
#include "federation/plan/options.h"
#include "report/wording.h"

namespace medley {

std::optional<Performance> measure_performance(const Plan& plan, Coordinator& coordinator,
                                               const Message& for_evaluation) {
  constexpr int kMostSitesShown = 1000;
  const std::unique_ptr<Analysis> analysis = analysis_of(plan);
  if (!analysis) return std::nullopt;
  // Clients that all hold the common test set would each count its samples again.
  if (!plan.data_summary.own_tests) {
    if (plan.config().given(options::kCurves))
      coordinator.warn("there are no curves or intervals, since all clients are scored on the same test samples");
    return std::nullopt;
  }
  const Cohort everybody = draw_cohort(plan, 0);
  const Coordinator::Total first = coordinator.sum_evaluation(kPerformanceSettings, everybody, for_evaluation, {});
  if (first.clients == 0) return std::nullopt;
  const Numbers settings = analysis->settings(first.sums);

  Tensors down = for_evaluation.fields();
  down[kSettingsField] = tensor_of(settings);
  Performance by_site;
  const Coordinator::Total total =
      coordinator.sum_evaluation(kPerformance, everybody, Message(down), [&](int client, Sum own) {
        if (plan.setup.clients <= kMostSitesShown)
          analysis->add_site(plan.data_summary.clients[client].name, own, settings, by_site);
      });
  if (total.clients == 0) return std::nullopt;
  Performance found = performance_from(plan, total.sums, settings, coordinator.number());
  if (found.rows.front().samples == 0) return std::nullopt;
  std::ranges::copy(by_site.rows, std::back_inserter(found.rows));
  if (total.masked > 0)
    found.notes.push_back(fmt::format("The sums of {} came under masks, so their own figures stay with them.",
                                      report::count_of(total.masked, "site")));
  if (const int64_t missing = plan.setup.clients - total.clients; missing > 0)
    found.caveats.push_back(fmt::format("These figures lack the samples of {}, from which no sums came.",
                                        report::count_of(missing, "site")));
  return found;
}

}  // namespace medley
