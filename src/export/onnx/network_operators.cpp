#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <numeric>

#include "export/onnx/call.h"
#include "export/onnx/layers.h"

namespace medley::onnx {
namespace {

std::string last_two_swapped(const Call& c, size_t place) {
  Shape order(c.example(place).dim());
  std::iota(order.begin(), order.end(), 0);
  std::reverse(order.end() - 2, order.end());
  return c.op("Transpose", {c.operand(place)}, {{"perm", order}});
}

std::string plus_any(const Call& c, const std::string& x, size_t place) {
  return c.has(place) ? c.op("Add", {x, c.operand(place)}) : x;
}

Names product(const Call& c) { return {c.op("MatMul", {c.operand(0), c.operand(1)})}; }

Shape at_both_ends(Shape padding) {
  const Shape beginning = padding;
  padding.insert(padding.end(), beginning.begin(), beginning.end());
  return padding;
}

Names convolution(const Call& c) {
  const auto sides = static_cast<size_t>(c.result().dim() - 2);
  Attributes attributes{{"strides", c.wholes(3, sides)},
                        {"pads", at_both_ends(c.wholes(4, sides))},
                        {"dilations", c.wholes(5, sides)},
                        {"group", c.whole(8)}};
  if (c.flag(6)) attributes["output_padding"] = c.wholes(7, sides);
  Names inputs{c.operand(0), c.operand(1)};
  if (c.has(2)) inputs.push_back(c.operand(2));
  return {c.op(c.flag(6) ? "ConvTranspose" : "Conv", inputs, attributes)};
}

// An argument, or where there is none a constant of this shape.
std::string or_filled(const Call& c, size_t place, const Shape& shape, double value) {
  return c.has(place) ? c.operand(place) : c.constant(c.result().new_full(shape, value));
}

Names batch_norm(const Call& c) {
  const Shape channels{c.result().size(1)};
  return {c.op("BatchNormalization",
               {c.operand(0), or_filled(c, 1, channels, 1), or_filled(c, 2, channels, 0), c.operand(3), c.operand(4)},
               {{"epsilon", c.number(7)}})};
}

Names layer_norm(const Call& c) {
  const Shape shape = c.wholes(1);
  return {c.op("LayerNormalization", {c.operand(0), or_filled(c, 2, shape, 1), or_filled(c, 3, shape, 0)},
               {{"axis", -std::ssize(shape)}, {"epsilon", c.number(4, 1e-5)}})};
}

Names group_norm(const Call& c) {
  const Tensor none = zeros({c.whole(1)});
  const std::string groups = c.op("Reshape", {c.operand(0), c.writer().integers({0, c.whole(1), -1})});
  std::string x =
      c.op("InstanceNormalization", {groups, c.constant(none + 1), c.constant(none)}, {{"epsilon", c.number(4, 1e-5)}});
  x = c.op("Reshape", {x, c.op("Shape", {c.operand(0)})});
  Shape by_channel(c.result().dim() - 1, 1);
  by_channel[0] = -1;
  if (c.has(2)) x = c.op("Mul", {x, c.constant(c.fixed(2).view(by_channel))});
  return {c.has(3) ? c.op("Add", {x, c.constant(c.fixed(3).view(by_channel))}) : x};
}

Attributes window_of(const Call& c) {
  return {{"kernel_shape", c.wholes(1, 2)},
          {"strides", c.wholes(c.has(2) ? 2 : 1, 2)},
          {"pads", c.has(3) ? at_both_ends(c.wholes(3, 2)) : Shape(4)}};
}

// Runtimes disagree about ceil_mode, so a window that overhangs gets padding of its own. Returns whether one does.
bool pad_to_fit(const Call& c, Attributes& window) {
  auto& pads = std::get<Shape>(window.at("pads"));
  bool overhangs = false;
  for (int64_t side = 0; side < 2; ++side) {
    const int64_t reach = (c.result().size(2 + side) - 1) * std::get<Shape>(window.at("strides"))[side] +
                          std::get<Shape>(window.at("kernel_shape"))[side] - c.example(0).size(2 + side) - pads[side];
    overhangs |= reach > pads[2 + side];
    pads[2 + side] = std::max(pads[2 + side], reach);
  }
  return overhangs;
}

Names max_pool(const Call& c) {
  c.require(c.result().dim() == 4 && (!c.has(4) || c.wholes(4, 2) == Shape{1, 1}));
  Attributes window = window_of(c);
  pad_to_fit(c, window);
  return {c.op("MaxPool", {c.operand(0)}, window)};
}

Names average_pool(const Call& c) {
  c.require(c.result().dim() == 4 && !c.has(6));
  Attributes window = window_of(c);
  const bool counts_padding = c.whole(5, 1) != 0 && std::get<Shape>(window.at("pads")) != Shape(4);
  const bool overhangs = pad_to_fit(c, window);
  c.require(!overhangs || !counts_padding);
  window["count_include_pad"] = counts_padding ? 1 : 0;
  return {c.op("AveragePool", {c.operand(0)}, window)};
}

// Its windows may differ in size, so each side is a product with their weights.
Names adaptive_average_pool(const Call& c) {
  const auto weights = [&](int64_t side) {
    return at::adaptive_avg_pool1d((zeros({c.example(0).size(side)}) + 1).diag(), c.result().size(side));
  };
  return {c.op("MatMul", {c.constant(weights(-2).t()), c.op("MatMul", {c.operand(0), c.constant(weights(-1))})})};
}

Names resized(const Call& c, const Attributes& attributes) {
  c.require(c.overload() == "vec" &&
            (c.has(1) || c.result().size(2) % c.example(0).size(2) + c.result().size(3) % c.example(0).size(3) == 0));
  const std::string sizes =
      c.op("Concat",
           {c.op("Shape", {c.operand(0)}, {{"end", 2}}), c.writer().integers({c.result().size(2), c.result().size(3)})},
           {{"axis", 0}});
  return {c.op("Resize", {c.operand(0), "", "", sizes}, attributes)};
}

Names attention(const Call& c) {
  const Tensor query = c.example(0);
  c.require(query.dim() < 3 || query.size(-3) == c.example(1).size(-3));
  const double scale = c.number(6, 1 / std::sqrt(static_cast<double>(query.size(-1))));
  const std::string lowest = c.scalar(std::numeric_limits<float>::lowest());
  std::string scores = c.op("MatMul", {c.op("Mul", {c.operand(0), c.scalar(scale)}), last_two_swapped(c, 1)});
  if (c.flag(5))
    scores = c.op("Where", {c.constant(query.new_ones({query.size(-2), c.example(1).size(-2)}, at::kBool).tril()),
                            scores, lowest});
  const bool allows = c.has(3) && c.example(3).scalar_type() == at::kBool;
  scores = allows ? c.op("Where", {c.ref(3), scores, lowest}) : plus_any(c, scores, 3);
  return {c.op("MatMul", {c.op("Softmax", {scores}, {{"axis", -1}}), c.operand(2)})};
}

Names recurrent(const Call& c) {
  const bool lstm = c.name() == "lstm";
  c.require(c.whole(4) == 1 && c.count(2) == size_t{c.flag(3) ? 4U : 2U} * (c.flag(7) ? 2U : 1U));
  std::vector<Tensor> weights;
  for (size_t item = 0; item < c.count(2); ++item) {
    weights.push_back(c.fixed(2, item));
    if (!c.flag(3) && item % 2 == 1) weights.insert(weights.end(), 2, zeros({weights.back().size(0)}));
  }
  const bool batch_first = c.flag(8);
  Names start{"", c.operand(1)};
  if (lstm) start.push_back(c.operand(1, 1));
  const std::string steps = batch_first ? c.op("Transpose", {c.operand(0)}, {{"perm", Shape{1, 0, 2}}}) : c.operand(0);
  Names outputs = add_recurrent(c.writer(), lstm, steps, weights, start);
  outputs[0] =
      c.op("Reshape", {c.op("Transpose", {outputs[0]}, {{"perm", batch_first ? Shape{2, 0, 1, 3} : Shape{0, 2, 1, 3}}}),
                       c.writer().integers({0, 0, -1})});
  return outputs;
}

}  // namespace

Translations layer_translations() {
  return {{"linear",
           [](const Call& c) { return Names{plus_any(c, c.op("MatMul", {c.operand(0), last_two_swapped(c, 1)}), 2)}; }},
          {"matmul", product},
          {"mm", product},
          {"bmm", product},
          {"addmm",
           [](const Call& c) {
             return Names{c.op("Gemm", {c.operand(1), c.operand(2), c.operand(0)},
                               {{"beta", c.number(3, 1)}, {"alpha", c.number(4, 1)}})};
           }},
          {"convolution", convolution},
          {"batch_norm", batch_norm},
          {"layer_norm", layer_norm},
          {"group_norm", group_norm},
          {"max_pool2d", max_pool},
          {"avg_pool2d", average_pool},
          {"_adaptive_avg_pool2d", adaptive_average_pool},
          {"upsample_nearest2d",
           [](const Call& c) {
             return resized(
                 c, {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
           }},
          {"upsample_bilinear2d",
           [](const Call& c) {
             return resized(c, {{"mode", "linear"},
                                {"coordinate_transformation_mode", c.flag(2) ? "align_corners" : "half_pixel"}});
           }},
          {"scaled_dot_product_attention", attention},
          {"lstm", recurrent},
          {"gru", recurrent}};
}

}  // namespace medley::onnx
