// A real site's privacy budget for a study that protects patients, which adds up with those of its other studies.
#pragma once

#include <memory>

#include "privacy/patient_budget.h"
#include "sites/site/joining.h"
#include "transport/identity/policy.h"

namespace medley::sites {

/// Throws InputError if the study's whole budget would take the site past its policy's cap.
void require_room_under_cap(const Joining& joining, const Policy& policy);
/// A line on what the site's other studies have spent.
std::string describe_spending(const Joining& joining, const Policy& policy);

/// Once the site's folder is made. Throws InputError if nothing can be kept where the policy says.
std::shared_ptr<privacy::PatientBudget> open_budget(const Joining& joining, const Policy& policy);
/// Throws InputError if the budget has no room for it.
void pay_for(const privacy::Release& release, std::string_view what, privacy::PatientBudget& budget);

}  // namespace medley::sites
