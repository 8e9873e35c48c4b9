#include "export/onnx.h"

#include <numeric>

#include "data/fitting/preprocessing.h"
#include "export/onnx/layers.h"
#include "image/image.h"
#include "medley/run.h"

namespace medley {
namespace onnx {
namespace {

constexpr const char* kValues = "values";

std::string narrowed(GraphWriter& w, const std::string& x, ElementType type) {
  return type == kDouble ? w.op("Cast", {x}, {{"to", kFloat}}) : x;
}

// (x − mean) / deviation as float32, along a sample's first side, where a short list repeats. A missing value becomes
// 0, as does one that never varied in training. `type` is that of x.
std::string standardised(GraphWriter& w, const std::string& x, ElementType type, const Shape& sample,
                         const Json& scaling, double unit = 1) {
  const auto mean = scaling.at("mean").get<Numbers>();
  const auto deviation = scaling.at("std").get<Numbers>();
  Shape shape(sample.size(), 1);
  shape[0] = sample[0];
  const Array shifts(type == kDouble ? DType::kFloat64 : DType::kFloat32, shape);
  const Array factors(DType::kFloat32, shape);
  for (int64_t i = 0; i < shape[0]; ++i) {
    const double spread = unit * deviation[i % deviation.size()];
    const double shift = unit * mean[i % mean.size()];
    if (type == kDouble) {
      shifts.values<double>()[i] = shift;
    } else {
      shifts.values<float>()[i] = static_cast<float>(shift);
    }
    factors.values<float>()[i] = spread == 0 ? 0 : static_cast<float>(1 / spread);
  }
  const std::string centred = narrowed(w, w.op("Sub", {x, w.constant(shifts)}), type);
  return w.op("Where", {w.op("IsNaN", {centred}), w.scalar(0), w.op("Mul", {centred, w.constant(factors)})});
}

// From a row's numbers and category codes: the standardised numbers, the marks of missing ones, the one-hot categories.
std::string table_inputs(GraphWriter& w, const Json& fit, ElementType type) {
  const int64_t numbers = std::ssize(fit.at("mean"));
  const std::string row = w.input(kValues, type, {numbers + std::ssize(fit.at("categories"))});
  const auto gathered = [&](const Shape& which) { return w.op("Gather", {row, w.integers(which)}, {{"axis", 1}}); };
  const auto columns = [&](const Shape& which) { return narrowed(w, gathered(which), type); };
  const auto as_float = [&](const std::string& truths) { return w.op("Cast", {truths}, {{"to", kFloat}}); };

  Names parts;
  Shape numeric(numbers);
  std::iota(numeric.begin(), numeric.end(), 0);
  if (numbers > 0) parts.push_back(standardised(w, gathered(numeric), type, {numbers}, fit));
  if (const auto gaps = fit.at("gaps").get<Shape>(); !gaps.empty())
    parts.push_back(as_float(w.op("IsNaN", {columns(gaps)})));
  Shape sources;
  std::vector<float> codes;
  int64_t column = numbers;
  for (const Json& categories : fit.at("categories")) {
    for (size_t code = 0; code < categories.at("buckets").size(); ++code) {
      sources.push_back(column);
      codes.push_back(static_cast<float>(code));
    }
    ++column;
  }
  if (!codes.empty()) parts.push_back(as_float(w.op("Equal", {columns(sources), w.constant(Array::from(codes))})));
  std::string inputs = w.op("Concat", parts, {{"axis", 1}});
  if (!fit.contains("products")) return inputs;
  const auto factors = [&](size_t which) {
    Shape places;
    for (const Json& pair : fit.at("products")) places.push_back(pair.at(which));
    return w.op("Gather", {inputs, w.integers(places)}, {{"axis", 1}});
  };
  return w.op("Concat", {inputs, w.op("Mul", {factors(0), factors(1)})}, {{"axis", 1}});
}

// Declares the model's input, and returns the network's.
std::string add_preprocessing(GraphWriter& w, const Json& preprocessing) {
  const auto kind = preprocessing.at("kind").get<std::string>();
  const bool fitted = preprocessing.contains("fit");
  const ElementType type = preprocessing.value("dtype", "") == "float64" ? kDouble : kFloat;
  if (kind == "table" && fitted) return table_inputs(w, preprocessing.at("fit"), type);
  const auto shape = preprocessing.at("shape").get<Shape>();
  std::string values = w.input(kValues, type, shape);
  if (kind == "image") return standardised(w, values, type, shape, preprocessing, kWhite);
  if (kind == "sensor" && fitted) return standardised(w, values, type, shape, preprocessing.at("fit"));
  return values;
}

// Rule::scores.
std::string add_rule(GraphWriter& w, const Rule& rule, const Outputs& network) {
  const auto constant = [&](const Tensor& tensor) { return w.constant(to_array(tensor)); };
  if (rule.kind == Rule::Kind::kLogits) return network.logits;
  if (rule.kind == Rule::Kind::kHead) {
    return w.op("Gemm", {network.features, constant(rule.weight), constant(rule.bias)}, {{"transB", 1}});
  }
  if (rule.kind == Rule::Kind::kCosine) {
    const std::string length = w.op("Max", {w.op("ReduceL2", {network.logits}, {{"axes", Shape{1}}}), w.scalar(1e-12)});
    return w.op("MatMul", {w.op("Div", {network.logits, length}), constant(rule.scale * rule.weight.t())});
  }
  // Squares of differences lose nothing in float32, which every runtime has.
  const std::string gaps = w.op("Sub", {w.op("Unsqueeze", {network.features, w.integers({1})}), constant(rule.weight)});
  const Tensor barred =
      zeros({rule.known.size(0)}).masked_fill(rule.known.logical_not(), -std::numeric_limits<double>::infinity());
  return w.op("Sub", {constant(barred), w.op("ReduceSumSquare", {gaps}, {{"axes", Shape{2}}, {"keepdims", 0}})});
}

// Task::predictions.
void add_outputs(GraphWriter& w, const Exported& exported, const std::string& scores) {
  const Shape shape{std::ssize(exported.classes)};
  switch (task_of(exported.preprocessing)) {
    case TaskKind::kClassification:
      w.output("probabilities", w.op("Softmax", {scores}), kFloat, shape);
      return w.output("class", w.op("ArgMax", {scores}, {{"axis", 1}, {"keepdims", 0}}), kInt64, {});
    case TaskKind::kMultilabel:
      return w.output("probabilities", w.op("Sigmoid", {scores}), kFloat, shape);
    case TaskKind::kSurvival:
      return w.output("log_hazard", scores, kFloat, shape);
    case TaskKind::kRegression: {
      // In float64, since the target may have a large offset.
      const auto constant = [&](const char* name) {
        return w.constant(Array::from(Numbers{exported.preprocessing.at("target").at(name).get<double>()}));
      };
      const std::string scaled = w.op("Mul", {w.op("Cast", {scores}, {{"to", kDouble}}), constant("std")});
      return w.output("predicted", w.op("Add", {scaled, constant("mean")}), kDouble, shape);
    }
  }
}

}  // namespace
}  // namespace onnx

std::string to_onnx(const Exported& exported) {
  using namespace onnx;
  GraphWriter w;
  const Graph& graph = exported.model.graph();
  const Outputs network = add_network(w, exported.model, add_preprocessing(w, exported.preprocessing));
  add_outputs(w, exported, add_rule(w, exported.rule, network));
  w.output("features", network.features, kFloat, {graph.feature_width()});
  return w.model(graph.name(), std::string(version()),
                 {{"classes", json_text(exported.classes)},
                  {"origin", json_text(exported.origin)},
                  {"preprocessing", json_text(exported.preprocessing)}});
}

}  // namespace medley
