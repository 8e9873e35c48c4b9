#include <ATen/ops/result_type.h>

#include <numbers>

#include "export/onnx/call.h"

namespace medley::onnx {
namespace {

Names unary(const Call& c, const char* type, const Attributes& attributes = {}) {
  return {c.op(type, {c.operand(0)}, attributes)};
}

Names weighted_sum(const Call& c, const char* type) {
  const double alpha = c.number(2, 1);
  return {c.op(type, {c.operand(0), alpha == 1 ? c.operand(1) : c.op("Mul", {c.operand(1), c.scalar(alpha)})})};
}

std::string compared(const Call& c, const char* type) {
  at::ScalarType common = at::result_type(c.example(0), c.example(1));
  if (common == at::kBool) common = at::kLong;
  return c.op(type, {c.ref(0, common), c.ref(1, common)});
}

Names logical(const Call& c, const char* type) {
  c.require(c.result().scalar_type() == at::kBool);
  return {c.count(1) == 0 ? c.op(type, {c.operand(0)}) : c.op(type, {c.operand(0), c.operand(1)})};
}

Names divided(const Call& c) {
  if (!c.has(2)) return {c.op("Div", {c.operand(0), c.operand(1)})};
  c.require(c.text(2) == "floor" && c.result().is_floating_point());
  return {c.op("Floor", {c.op("Div", {c.operand(0), c.operand(1)})})};
}

Names clamped(const Call& c) {
  const std::string x = c.has(1) ? c.op("Max", {c.operand(0), c.operand(1)}) : c.operand(0);
  return {c.has(2) ? c.op("Min", {x, c.operand(2)}) : x};
}

Names gelu(const Call& c) {
  const std::string x = c.operand(0);
  const auto times = [&](const std::string& value, double factor) { return c.op("Mul", {value, c.scalar(factor)}); };
  const auto cube = [&] { return c.op("Mul", {x, c.op("Mul", {x, x})}); };
  const std::string curve =
      c.text(1) == "tanh"
          ? c.op("Tanh", {times(c.op("Add", {x, times(cube(), 0.044715)}), std::sqrt(2 / std::numbers::pi))})
          : c.op("Erf", {times(x, 1 / std::numbers::sqrt2)});
  return {c.op("Mul", {times(x, 0.5), c.op("Add", {curve, c.scalar(1)})})};
}

// Runtimes cannot choose among truth values.
Names chosen(const Call& c) {
  if (c.result().scalar_type() != at::kBool) return {c.op("Where", {c.ref(0), c.operand(1), c.operand(2)})};
  return {c.op("Or", {c.op("And", {c.ref(0), c.operand(1)}), c.op("And", {c.op("Not", {c.ref(0)}), c.operand(2)})})};
}

Names filled_like(const Call& c, double value) {
  return {c.op("Expand", {c.scalar(value), c.op("Shape", {c.ref(0)})})};
}
Names filled(const Call& c, double value) { return {c.op("Expand", {c.scalar(value), c.sizes(0)})}; }

}  // namespace

Translations elementwise_translations() {
  Translations table{
      {"add", [](const Call& c) { return weighted_sum(c, "Add"); }},
      {"sub", [](const Call& c) { return weighted_sum(c, "Sub"); }},
      {"div", divided},
      {"ne", [](const Call& c) { return Names{c.op("Not", {compared(c, "Equal")})}; }},
      {"where", chosen},
      {"clamp", clamped},
      {"hardtanh", clamped},
      {"gelu", gelu},
      {"silu", [](const Call& c) { return Names{c.op("Mul", {c.operand(0), unary(c, "Sigmoid").front()})}; }},
      {"rsqrt", [](const Call& c) { return Names{c.op("Reciprocal", unary(c, "Sqrt"))}; }},
      {"log1p", [](const Call& c) { return Names{c.op("Log", {c.op("Add", {c.operand(0), c.scalar(1)})})}; }},
      {"expm1", [](const Call& c) { return Names{c.op("Sub", {unary(c, "Exp").front(), c.scalar(1)})}; }},
      {"hardsigmoid", [](const Call& c) { return unary(c, "HardSigmoid", {{"alpha", 1.0 / 6}, {"beta", 0.5}}); }},
      {"leaky_relu", [](const Call& c) { return unary(c, "LeakyRelu", {{"alpha", c.number(1, 0.01)}}); }},
      {"elu",
       [](const Call& c) {
         c.require(c.number(3, 1) == 1);
         return unary(c, "Selu", {{"alpha", c.number(1, 1)}, {"gamma", c.number(2, 1)}});
       }},
      {"isnan", [](const Call& c) { return Names{c.op("IsNaN", {c.ref(0)})}; }},
      {"_to_copy", [](const Call& c) { return Names{c.operand(0)}; }},
      {"copy", [](const Call& c) { return Names{c.op("Expand", {c.operand(1), c.op("Shape", {c.ref(0)})})}; }},
      {"dropout", [](const Call& c) { return Names{c.operand(0)}; }},
      {"full", [](const Call& c) { return filled(c, c.number(1)); }},
      {"full_like", [](const Call& c) { return filled_like(c, c.number(1)); }},
      // Outside training a draw is its mean.
      {"bernoulli", [](const Call& c) { return c.has(1) ? filled_like(c, c.number(1)) : Names{c.operand(0)}; }},
      {"rand", [](const Call& c) { return filled(c, 0.5); }},
      {"randn", [](const Call& c) { return filled(c, 0); }},
      {"rand_like", [](const Call& c) { return filled_like(c, 0.5); }},
      {"randn_like", [](const Call& c) { return filled_like(c, 0); }}};
  using Pairs = std::initializer_list<std::pair<const char*, const char*>>;
  for (const auto& [name, type] : Pairs{{"abs", "Abs"},
                                        {"ceil", "Ceil"},
                                        {"cos", "Cos"},
                                        {"erf", "Erf"},
                                        {"exp", "Exp"},
                                        {"floor", "Floor"},
                                        {"hardswish", "HardSwish"},
                                        {"log", "Log"},
                                        {"neg", "Neg"},
                                        {"reciprocal", "Reciprocal"},
                                        {"relu", "Relu"},
                                        {"round", "Round"},
                                        {"sigmoid", "Sigmoid"},
                                        {"sign", "Sign"},
                                        {"sin", "Sin"},
                                        {"sqrt", "Sqrt"},
                                        {"tanh", "Tanh"}})
    table[name] = [type](const Call& c) { return unary(c, type); };
  for (const auto& [name, type] : Pairs{{"mul", "Mul"}, {"pow", "Pow"}, {"maximum", "Max"}, {"minimum", "Min"}})
    table[name] = [type](const Call& c) { return Names{c.op(type, {c.operand(0), c.operand(1)})}; };
  for (const auto& [name, type] :
       Pairs{{"eq", "Equal"}, {"lt", "Less"}, {"le", "LessOrEqual"}, {"gt", "Greater"}, {"ge", "GreaterOrEqual"}})
    table[name] = [type](const Call& c) { return Names{compared(c, type)}; };
  for (const auto& [name, type] : Pairs{{"and", "And"}, {"or", "Or"}, {"xor", "Xor"}, {"not", "Not"}}) {
    for (const std::string kind : {"logical_", "bitwise_"})
      table[kind + name] = [type](const Call& c) { return logical(c, type); };
  }
  return table;
}

}  // namespace medley::onnx
