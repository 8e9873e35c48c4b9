#include "runtime/wire.h"

#include "core/error.h"
#include "core/safetensors.h"
#include "runtime/evaluation.h"

namespace medley::wire {
namespace {

constexpr const char* kLosses = "report/losses";

}  // namespace

std::vector<Step> all_steps(const Plan& plan) {
  std::vector<Step> steps = plan.protocol.steps;
  steps.push_back({.name = kEvaluate, .down = plan.protocol.for_evaluation, .up = individual(evaluation_schema(plan))});
  return steps;
}

const Step& find_step(const std::vector<Step>& steps, const std::string& name, const std::string& method) {
  const auto found = std::ranges::find(steps, name, &Step::name);
  if (found == steps.end()) throw RunError("{}: the protocol declares no step \"{}\"", method, name);
  return *found;
}

Schema report_schema(const Step& step) {
  if (step.losses.empty()) return {};
  return {{kLosses, Content::kMetrics, DType::kFloat64, {std::ssize(step.losses)}}};
}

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
  Bundle bundle = parse_safetensors(bytes, "a request");
  return {.step = bundle.notes.at("step"),
          .round = std::stoi(bundle.notes.at("round")),
          .exchange = std::stoi(bundle.notes.at("exchange")),
          .down = std::move(bundle.arrays),
          .pass = std::stoi(bundle.notes.at("pass"))};
}

Response decode_response(std::string_view bytes) {
  Bundle bundle = parse_safetensors(bytes, "a reply");
  Response response{.up = std::move(bundle.arrays), .skipped = bundle.notes["skipped"]};
  response.report.insert(response.up.extract(kLosses));
  return response;
}

void check_response(const Response& response, const Step& step, const std::string& architecture,
                    const std::string& sender) {
  const bool skipped = !response.skipped.empty();
  if (!response.up.empty())
    check_message(response.up, skipped ? Schema() : schema_for(step.up.schema, architecture), sender);
  check_message(response.report, skipped ? Schema() : report_schema(step), sender);
}

}  // namespace medley::wire
