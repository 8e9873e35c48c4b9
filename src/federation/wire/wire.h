// What requests and replies may hold.
#pragma once

#include <string>

#include "federation/plan/plan.h"
#include "federation/wire/codec.h"
#include "privacy/masks.h"

namespace medley::wire {

/// The runtime's step for evaluation.
inline constexpr const char* kEvaluate = "evaluate";

/// A real site may answer a step of evaluation with this reason, and is then asked for the same under masks, in a step
/// with this ending.
inline constexpr const char* kWithheld = "its own figures stay with it";
inline constexpr const char* kSummed = "/summed";

/// Whether there are such steps.
bool may_mask_evaluation(const Config& config);
/// That one, for a step of evaluation.
privacy::MaskedStep masked_evaluation(const Plan& plan, const Step& evaluation);
/// The step of the scores with noise, under masks.
privacy::MaskedStep masked_noisy_scores(const Plan& plan);
/// The step of evaluation that a step is or leads to, or else nothing.
std::string evaluation_behind(const std::string& step);

/// A method's steps, then those of evaluation.
std::vector<Step> all_steps(const Plan& plan);
/// Throws RunError if there is no step of that name.
const Step& find_step(const std::vector<Step>& steps, const std::string& name, const std::string& method);

/// What accompanies the upload of a step that trains: the mean of each loss term.
Schema report_schema(const Step& step);

/// Throws RunError unless a response holds just what its step declares for this architecture. `sender` begins the
/// error.
void check_response(const Response& response, const Step& step, const std::string& architecture,
                    const std::string& sender);

/// Throws RunError if an upload that fits its step has numbers that cannot be true: a label that is no class, or a
/// negative count, share or weight. Nothing can be said of numbers under noise or masks.
void check_values(const Arrays& upload, const Step& step, int64_t classes);

}  // namespace medley::wire
