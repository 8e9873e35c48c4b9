// How requests and replies look as bytes. A simulation sends the same bytes that a network would.
#pragma once

#include <string>
#include <string_view>

#include "runtime/plan.h"

namespace medley::wire {

/// The runtime's step for evaluation.
inline constexpr const char* kEvaluate = "evaluate";

/// A method's steps, then the evaluation step.
std::vector<Step> all_steps(const Plan& plan);
/// Throws RunError if there is no step of that name.
const Step& find_step(const std::vector<Step>& steps, const std::string& name, const std::string& method);

/// What accompanies the upload of a step that trains: the mean of each loss term.
Schema report_schema(const Step& step);

struct Request {
  std::string step;
  int round;
  int exchange;  ///< How many of the method's exchanges came before it in this round.
  Arrays down;
  int pass = 0;  ///< Of the round; see Schedule.
};

struct Response {
  Arrays up;
  Arrays report;
  std::string skipped;  ///< If not empty, why the client did nothing.
};

std::string encode(const Request& request);
std::string encode(const Response& response);
Request decode_request(std::string_view bytes);
Response decode_response(std::string_view bytes);

/// Throws RunError unless a response holds just what its step declares for this architecture. `sender` begins the
/// error.
void check_response(const Response& response, const Step& step, const std::string& architecture,
                    const std::string& sender);

}  // namespace medley::wire
