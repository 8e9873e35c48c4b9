#include "sites/site/site_budget.h"

#include "core/files.h"
#include "data/privacy_unit.h"
#include "privacy/allocation.h"
#include "sites/folder.h"

namespace medley::sites {
namespace {

fs::path file_of(const Joining& joining, const Policy& policy) {
  return policy.budget_folder() / (PartyFolder::instance_in(joining.out) + ".json");
}

// Without this study, and with all of its budget.
std::pair<double, double> totals_of(const Joining& joining, const Policy& policy) {
  using namespace privacy;
  const Releases others = PatientBudget::released_in(policy.budget_folder(), file_of(joining, policy));
  return {epsilon_of(others, policy.delta()), epsilon_of(with(others, release_for(joining.config, 1)), policy.delta())};
}

}  // namespace

void require_room_under_cap(const Joining& joining, const Policy& policy) {
  if (!protects_patients(joining.config)) return;
  const auto [so_far, with_this] = totals_of(joining, policy);
  policy.check_total(so_far, with_this);
}

std::string describe_spending(const Joining& joining, const Policy& policy) {
  const auto [so_far, with_this] = totals_of(joining, policy);
  return fmt::format(
      "This site's other studies with noise have spent ε = {:.3g}. With this one that is about {:.3g}.\n", so_far,
      with_this);
}

std::shared_ptr<privacy::PatientBudget> open_budget(const Joining& joining, const Policy& policy) {
  std::error_code error;
  fs::create_directories(policy.budget_folder(), error);
  if (error) {
    throw InputError("cannot create {}: {}. Name a folder for the privacy budget in the policy's budget_folder",
                     policy.budget_folder().string(), error.message());
  }
  sync_to_disk(fs::absolute(policy.budget_folder()).parent_path());
  std::optional<privacy::Cap> cap;
  if (const std::optional<double> total = policy.total_epsilon()) cap = {*total, policy.delta()};
  return std::make_shared<privacy::PatientBudget>(joining.config, file_of(joining, policy), privacy::Releases(), cap);
}

void pay_for(const privacy::Release& release, std::string_view what, privacy::PatientBudget& budget) {
  if (budget.spend(release)) return;
  throw InputError("this site's privacy budget has no room for {}, of which the study has spent ε = {:.3g}", what,
                   budget.epsilon());
}

}  // namespace medley::sites
