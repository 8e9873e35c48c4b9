#include "federation/wire/codec.h"

#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "formats/arrays/safetensors.h"
#include "medley/errors.h"

namespace medley::wire {
namespace {

using Notes = std::map<std::string, std::string>;

constexpr const char* kRequest = "a request";
constexpr const char* kReply = "its reply";

// Parsed JSON takes many times the memory of its text, so a message's header has a lower limit than a file's.
std::string_view header_of(std::string_view bytes, std::string_view what) {
  constexpr uint64_t kMostBytes = uint64_t{4} << 20U;
  uint64_t length = 0;
  if (bytes.size() < sizeof length) throw InputError("{} is cut off", what);
  std::memcpy(&length, bytes.data(), sizeof length);
  if (length > kMostBytes) throw InputError("{} claims a header of {} bytes, past the limit of 4 MiB", what, length);
  return bytes.substr(sizeof length, length);
}

Bundle parse(std::string_view bytes, std::string_view what) {
  header_of(bytes, what);
  return parse_safetensors(bytes, what);
}

Request heading_from(Notes notes) {
  const auto number = [&](const char* name) {
    constexpr int kMost = 100'000'000;
    const std::string_view text = notes[name];
    int value = -1;
    if (std::from_chars(text.begin(), text.end(), value).ptr != text.end() || value < 0 || value > kMost) {
      throw InputError("{} has no valid {}", kRequest, name);
    }
    return value;
  };
  return {.step = notes["step"], .round = number("round"), .exchange = number("exchange"), .pass = number("pass")};
}

Response response_from(Bundle bundle) {
  constexpr size_t kLongestReason = 300;
  Response response{.up = std::move(bundle.arrays), .skipped = bundle.notes["skipped"].substr(0, kLongestReason)};
  response.report.insert(response.up.extract(kLosses));
  return response;
}

}  // namespace

std::string encode(const Request& request) {
  return Safetensors({.arrays = request.down,
                      .notes = {{"step", request.step},
                                {"round", std::to_string(request.round)},
                                {"pass", std::to_string(request.pass)},
                                {"exchange", std::to_string(request.exchange)}}})
      .joined();
}

std::string encode(const Response& response) {
  Bundle bundle{.arrays = response.up};
  bundle.arrays.insert(response.report.begin(), response.report.end());
  if (!response.skipped.empty()) bundle.notes["skipped"] = response.skipped;
  return Safetensors(bundle).joined();
}

Request decode_request(std::string_view bytes) {
  Bundle bundle = parse(bytes, kRequest);
  Request request = heading_from(std::move(bundle.notes));
  request.down = std::move(bundle.arrays);
  return request;
}

Request decode_heading(std::string_view bytes) {
  try {
    return heading_from(nlohmann::json::parse(header_of(bytes, kRequest)).at("__metadata__").get<Notes>());
  } catch (const nlohmann::json::exception&) {
    throw InputError("{} has a malformed header", kRequest);
  }
}

Response decode_response(std::string_view bytes) { return response_from(parse(bytes, kReply)); }

Response view_response(std::string bytes) {
  header_of(bytes, kReply);
  return response_from(view_safetensors(std::move(bytes), kReply));
}

}  // namespace medley::wire
