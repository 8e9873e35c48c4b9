#include "medley/message.h"

#include "medley/errors.h"

namespace medley {

Message::Message(const Arrays& arrays) {
  for (const auto& [name, array] : arrays) fields_.emplace(name, to_tensor(array));
}

const Tensor& Message::operator[](const std::string& name) const {
  const auto found = fields_.find(name);
  if (found == fields_.end()) throw RunError("the message has no field \"{}\"", name);
  return found->second;
}

Arrays Message::arrays() const {
  Arrays arrays;
  for (const auto& [name, tensor] : fields_) arrays.emplace(name, to_array(tensor));
  return arrays;
}

Field weights(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kWeights, DType::kFloat32, std::move(shape)};
}

Field prototypes(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kPrototypes, DType::kFloat32, std::move(shape)};
}

Field representations(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kRepresentations, DType::kFloat32, std::move(shape)};
}

Field predictions(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kPredictions, DType::kFloat32, std::move(shape)};
}

Field metrics(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kMetrics, DType::kFloat64, std::move(shape)};
}

Field counts(std::string name, std::vector<Extent> shape) {
  return {std::move(name), Content::kCounts, DType::kInt64, std::move(shape)};
}

Field labels(std::string name, DType dtype, std::vector<Extent> shape) {
  return {std::move(name), Content::kLabels, dtype, std::move(shape)};
}

Upload summed(Schema schema, std::string weight) {
  return {.kind = Upload::Kind::kSummed, .schema = std::move(schema), .weight = std::move(weight)};
}

Upload bounded(Schema schema, double budget_share, int64_t times) {
  return {.kind = Upload::Kind::kSummed, .schema = std::move(schema), .budget_share = budget_share, .times = times};
}

Upload individual(Schema schema) { return {.kind = Upload::Kind::kIndividual, .schema = std::move(schema)}; }

}  // namespace medley
