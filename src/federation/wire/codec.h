// How requests and replies look as bytes. A simulation sends the same bytes that a network would. The decoders take
// any bytes at all, and throw InputError if they are malformed.
#pragma once

#include <string>
#include <string_view>

#include "medley/array.h"

namespace medley::wire {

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

/// The one field of Response::report.
inline constexpr const char* kLosses = "report/losses";

std::string encode(const Request& request);
std::string encode(const Response& response);
Request decode_request(std::string_view bytes);
/// A request without its arrays, which are not read.
Request decode_heading(std::string_view bytes);
Response decode_response(std::string_view bytes);
/// The same with arrays that lie in the bytes, as view_safetensors() gives them.
Response view_response(std::string bytes);

}  // namespace medley::wire
