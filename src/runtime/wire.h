// How requests and replies look as bytes. A simulation sends the same bytes that a network would.
#pragma once

#include <string>
#include <string_view>

#include "methods/message.h"

namespace medley::wire {

/// The runtime's own step, and the fields of its reply. Rows are test data, then validation data.
inline constexpr const char* kEvaluate = "evaluate";
inline constexpr const char* kCorrect = "correct";      ///< int64 [2, predictors]
inline constexpr const char* kSamples = "samples";      ///< int64 [2]
inline constexpr const char* kAvailable = "available";  ///< bool [predictors]

/// A method's steps, then the evaluation step.
std::vector<Step> all_steps(const Protocol& protocol);
/// Throws RunError if there is no step of that name.
const Step& find_step(const std::vector<Step>& steps, const std::string& name, const std::string& method);

/// What accompanies the upload of a step that trains: the mean of each loss term.
Schema report_schema(const Step& step);

struct Request {
  std::string step;
  int round;
  int exchange;  ///< How many of the method's exchanges came before it in this round.
  Arrays down;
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

/// Throws RunError unless a response holds just what its step declares. `sender` begins the error.
void check_response(const Response& response, const Step& step, const std::string& sender);

}  // namespace medley::wire
