#include "methods/parts/class_rows.h"

#include <ATen/ops/cat.h>

#include "methods/parts/own_head.h"

namespace medley {
namespace {

constexpr const char* kNearest = "nearest_prototype";

}  // namespace

Upload labelled_rows(const Field& rows) { return individual({rows, labels("labels", DType::kInt64, {rows.shape[0]})}); }

Message held_rows(const std::string& field, const Tensor& table, const Tensor& held) {
  const Tensor classes = held.nonzero().flatten();
  return {{field, table.index_select(0, classes)}, {"labels", classes}};
}

bool has_valid_labels(const Reply& reply, int64_t classes, Round& round) {
  const Tensor& labels = reply.message["labels"];
  if (labels.ge(0).logical_and(labels.lt(classes)).all().item<bool>()) return true;
  round.warn(
      fmt::format("client {} sent a label outside 0 to {}, so its upload is left out", reply.client, classes - 1));
  return false;
}

std::optional<Batch> pooled_rows(const std::vector<Reply>& replies, const std::string& field, int64_t classes,
                                 Round& round) {
  std::vector<Tensor> rows;
  std::vector<Tensor> labels;
  for (const Reply& reply : replies) {
    if (reply.message["labels"].size(0) == 0 || !has_valid_labels(reply, classes, round)) continue;
    rows.push_back(reply.message[field]);
    labels.push_back(reply.message["labels"]);
  }
  if (rows.empty()) return std::nullopt;
  return Batch{.inputs = at::cat(rows), .labels = at::cat(labels)};
}

Schema table_schema(const Field& global) { return {global, labels("known", DType::kBool, {global.shape[0]})}; }

Message table_message(const Bank& table) { return {{"global", table.prototypes}, {"known", table.known}}; }

Tensor squared_gap(const Tensor& rows, const Tensor& labels, const Message& table) {
  const Tensor gap =
      (rows - table["global"].index_select(0, labels)) * table["known"].index_select(0, labels).unsqueeze(1);
  return (gap * gap).mean();
}

Names prototype_predictor_names() { return {kNearest, OwnHeadClient::kOwnHead}; }

std::vector<Predictor> prototype_predictors(const Message& table, const Model& model) {
  std::vector<Predictor> all{{.name = OwnHeadClient::kOwnHead, .model = model}};
  if (table["known"].any().item<bool>()) {
    all.push_back({.name = kNearest, .model = model, .decide = Rule::nearest(table["global"], table["known"])});
  }
  return all;
}

Step ClassMeanServer::step(const Field& global, const Names& losses) {
  Field means = global;
  means.name = "means";
  return {.name = kTrain,
          .down = table_schema(global),
          .up = summed({means, labels("held", DType::kBool, {global.shape[0]})}),
          .losses = losses};
}

void ClassMeanServer::round(Round& round) {
  const Sums sums = round.sum(kTrain, round.cohort(), table());
  if (sums.clients == 0) return;
  const Tensor& holders = sums.total["held"];
  table_ = table_.folded({(sums.total["means"] / holders.clamp_min(1).unsqueeze(1)).to(at::kFloat), holders > 0}, 0);
}

}  // namespace medley
