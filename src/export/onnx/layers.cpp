#include "export/onnx/layers.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "export/onnx/traced.h"

namespace medley::onnx {
namespace {

using Ref = std::string;  // to a value

Shape sides(Pair pair) { return {pair.h, pair.w}; }

Attributes attributes_of(const Window& window) {
  return {{"kernel_shape", sides(window.size)},
          {"strides", sides(window.stride)},
          {"pads", Shape{window.padding.h, window.padding.w, window.padding.h, window.padding.w}}};
}

// Where a text ends. Both are empty in a graph that reads none.
struct Padding {
  Ref lengths;  // int64 [n, 1]
  Ref counted;  // bool [n, L]: the positions before the padding
};

Padding padding_of(GraphWriter& w, const Ref& ids, int64_t length) {
  const Ref present = w.op("Cast", {w.op("Greater", {ids, w.scalar(0)})}, {{"to", kInt64}});
  const Ref lengths = w.op("Max", {w.op("ReduceSum", {present, w.integers({1})}), w.integers({1})});
  Shape positions(length);
  std::iota(positions.begin(), positions.end(), 0);
  return {.lengths = lengths, .counted = w.op("Less", {w.integers(positions), lengths})};
}

// Writes one node.
struct Translate {
  GraphWriter& w;
  const Model& model;
  const Node& node;
  const Names& values;
  const Padding& padding;

  const Ref& in(size_t which = 0) const { return values[node.inputs[which]]; }
  const Shape& in_shape() const { return model.graph().nodes()[node.inputs[0]].shape; }
  const Tensor& tensor(size_t which) const { return model.tensors()[node.parameters[which]]; }
  Ref constant(const Tensor& numbers) const { return w.constant(to_array(numbers)); }

  // A parameter under its own name, or nothing if the layer has no such one.
  Ref own(size_t which) const {
    if (which >= node.parameters.size()) return "";
    return w.constant(to_array(tensor(which)), "network/" + model.graph().parameters()[node.parameters[which]].name);
  }

  // An operator on the input and all of the node's parameters.
  Ref with_own(const std::string& type, const Attributes& attributes) const {
    Names inputs{in()};
    for (size_t i = 0; i < node.parameters.size(); ++i) inputs.push_back(own(i));
    return w.op(type, inputs, attributes);
  }

  // Gives each sample another shape.
  Ref reshaped(const Ref& x, Shape sample) const {
    sample.insert(sample.begin(), 0);  // as the input's
    return w.op("Reshape", {x, w.integers(sample)});
  }

  Ref permuted(const Ref& x, const Shape& order) const { return w.op("Transpose", {x}, {{"perm", order}}); }
  Ref times(const Ref& x, double factor) const { return factor == 1 ? x : w.op("Mul", {x, w.scalar(factor)}); }
  Ref above_zero(const Ref& x) const { return w.op("Cast", {w.op("Greater", {x, w.scalar(0)})}, {{"to", kFloat}}); }

  // A linear layer at each position of a sequence.
  Ref projected(const Ref& x, const Tensor& weight, const Ref& bias) const {
    const Ref product = w.op("MatMul", {x, constant(weight.t())});
    return bias.empty() ? product : w.op("Add", {product, bias});
  }

  Ref operator()(const layer::Input& /*input*/) const { return values[0]; }
  Ref operator()(const layer::Dropout& /*dropout*/) const { return in(); }
  Ref operator()(const layer::Relu& /*relu*/) const { return w.op("Relu", {in()}); }
  Ref operator()(const layer::Add& /*add*/) const { return w.op("Add", {in(0), in(1)}); }
  Ref operator()(const layer::Flatten& /*flatten*/) const { return w.op("Flatten", {in()}); }

  Ref operator()(const layer::Conv& conv) const {
    Attributes attributes = attributes_of(conv.window);
    attributes.insert({{"group", conv.groups}, {"dilations", sides(conv.dilation)}});
    return with_own("Conv", attributes);
  }

  Ref operator()(const layer::Linear& /*linear*/) const {
    return in_shape().size() == 1 ? with_own("Gemm", {{"transB", 1}}) : projected(in(), tensor(0), own(1));
  }

  Ref operator()(const layer::BatchNorm& norm) const {
    return with_own("BatchNormalization", {{"epsilon", norm.epsilon}});
  }

  Ref operator()(const layer::LayerNorm& norm) const {
    return with_own("LayerNormalization", {{"epsilon", norm.epsilon}});
  }

  Ref operator()(const layer::GroupNorm& norm) const {
    const Tensor none = zeros({norm.groups});
    const Ref groups =
        w.op("InstanceNormalization", {reshaped(in(), {norm.groups, -1}), constant(none + 1), constant(none)},
             {{"epsilon", norm.epsilon}});
    const Ref scaled = w.op("Mul", {reshaped(groups, node.shape), constant(tensor(0).view({-1, 1, 1}))});
    return w.op("Add", {scaled, constant(tensor(1).view({-1, 1, 1}))});
  }

  Ref operator()(const layer::Tanh& tanh) const {
    return times(w.op("Tanh", {times(in(), 1 / tanh.scale)}), tanh.scale);
  }

  Ref operator()(const layer::Activation& activation) const {
    using Function = layer::Activation::Function;
    switch (activation.function) {
      case Function::kRelu6:
        return w.op("Clip", {in(), w.scalar(0), w.scalar(6)});
      case Function::kLeakyRelu:
        return w.op("LeakyRelu", {in()}, {{"alpha", activation.slope}});
      case Function::kGelu:
        return w.op(
            "Mul", {times(in(), 0.5), w.op("Add", {w.op("Erf", {times(in(), 1 / std::numbers::sqrt2)}), w.scalar(1)})});
      case Function::kSilu:
        return w.op("Mul", {in(), w.op("Sigmoid", {in()})});
      case Function::kSigmoid:
        break;
    }
    return w.op("Sigmoid", {in()});
  }

  // Runtimes disagree about ceil_mode, so a window that overhangs gets padding of its own.
  Ref operator()(const layer::MaxPool& pool) const {
    const auto& [size, stride, pad] = pool.window;
    const int64_t bottom = (node.shape[1] - 1) * stride.h + size.h - in_shape()[1] - pad.h;
    const int64_t right = (node.shape[2] - 1) * stride.w + size.w - in_shape()[2] - pad.w;
    Attributes attributes = attributes_of(pool.window);
    attributes["pads"] = Shape{pad.h, pad.w, std::max<int64_t>(bottom, 0), std::max<int64_t>(right, 0)};
    return w.op("MaxPool", {in()}, attributes);
  }

  Ref operator()(const layer::AveragePool& pool) const {
    Attributes attributes = attributes_of(pool.window);
    attributes["count_include_pad"] = 1;
    return w.op("AveragePool", {in()}, attributes);
  }

  Ref operator()(const layer::GlobalAverage& /*average*/) const {
    return w.op("Flatten", {w.op("GlobalAveragePool", {in()})});
  }

  Ref operator()(const layer::Upsample& /*upsample*/) const {
    return w.op("Resize", {in(), "", w.constant(Array::from(std::vector<float>{1, 1, 2, 2}))},
                {{"mode", "nearest"}, {"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}});
  }

  Ref operator()(const layer::Concat& /*concat*/) const {
    Names inputs;
    for (const int input : node.inputs) inputs.push_back(values[input]);
    return w.op("Concat", inputs, {{"axis", 1}});
  }

  Ref operator()(const layer::Shuffle& shuffle) const {
    const Ref rows = reshaped(in(), {shuffle.groups, node.shape[0] / shuffle.groups, -1});
    return reshaped(permuted(rows, {0, 2, 1, 3}), node.shape);
  }

  // Each bin gathers as many entries as the widest may have. A narrower one repeats its last, with a share of 0.
  Ref operator()(const layer::Bins& bins) const {
    const int64_t size = in_shape()[0];
    if (size == bins.width) return in();
    const int64_t most = size / bins.width + (size % bins.width == 0 ? 0 : 2);
    const Array entries(DType::kInt64, {bins.width, most});
    const Array shares(DType::kFloat32, {bins.width, most});
    for (int64_t at = 0; at < entries.count(); ++at) {
      const int64_t first = at / most * size / bins.width;
      const int64_t end = ((at / most + 1) * size + bins.width - 1) / bins.width;
      entries.values<int64_t>()[at] = std::min(first + at % most, end - 1);
      shares.values<float>()[at] = first + at % most < end ? 1 / static_cast<float>(end - first) : 0;
    }
    const Ref gathered = w.op("Gather", {in(), w.constant(entries)}, {{"axis", 1}});
    if (bins.maximum) return w.op("ReduceMax", {gathered}, {{"axes", Shape{2}}, {"keepdims", 0}});
    return w.op("ReduceSum", {w.op("Mul", {gathered, w.constant(shares)}), w.integers({2})}, {{"keepdims", 0}});
  }

  Ref operator()(const layer::Resize& /*resize*/) const {
    const Ref sizes = w.op("Concat", {w.op("Shape", {in()}, {{"end", 1}}), w.integers(node.shape)}, {{"axis", 0}});
    return w.op("Resize", {in(), "", "", sizes}, {{"mode", "cubic"}});
  }

  Ref operator()(const layer::Patches& patches) const {
    const auto patch_mean = [&](const Ref& x) {
      return w.op("AveragePool", {w.op("ReduceMean", {x}, {{"axes", Shape{1}}})},
                  attributes_of({.size = {patches.size, patches.size}}));
    };
    const Ref mean = patch_mean(in());
    const Ref variance =
        w.op("Relu", {w.op("Sub", {patch_mean(w.op("Mul", {in(), in()})), w.op("Mul", {mean, mean})})});
    const Ref deviation = w.op("Sqrt", {w.op("Add", {variance, w.scalar(patches.epsilon)})});
    const Ref responses =
        w.op("Add", {w.op("Div", {w.op("Conv", {in(), own(0)}), deviation}), constant(tensor(1).view({-1, 1, 1}))});
    const Ref both = w.op("Concat", {responses, w.op("Neg", {responses})}, {{"axis", 1}});
    const Ref rectified = w.op("Relu", {w.op("Sub", {both, w.scalar(patches.threshold)})});
    return w.op("Sqrt", {w.op("AveragePool", {rectified}, attributes_of({patches.pool, patches.pool_stride}))});
  }

  Ref operator()(const layer::MirrorMean& /*mean*/) const {
    const auto every_other = [&](int64_t first) {
      return w.op("Slice", {in(), w.integers({first}), w.integers({in_shape()[0]}), w.integers({1}), w.integers({2})});
    };
    Shape backwards(node.shape[2]);
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    return w.op("Mean", {every_other(0), w.op("Gather", {every_other(1), w.integers(backwards)}, {{"axis", 3}})});
  }

  Ref operator()(const layer::Moments& moments) const {
    const auto mean_of = [&](const Ref& x) { return w.op("GlobalAveragePool", {x}); };
    const Ref centred = w.op("Sub", {in(), mean_of(in())});
    const Ref variance = w.op("Add", {mean_of(w.op("Mul", {centred, centred})), w.scalar(moments.epsilon)});
    const Ref second = mean_of(moments.positives ? above_zero(in()) : in());
    return w.op("Flatten", {w.op("Concat", {times(w.op("Log", {variance}), 0.5), second}, {{"axis", 1}})});
  }

  Ref operator()(const layer::BagOfWords& /*bag*/) const {
    const Ref shape = w.op("Concat", {w.op("Shape", {in()}, {{"end", 1}}), w.integers(node.shape)}, {{"axis", 0}});
    return w.op("ScatterElements",
                {w.op("Expand", {w.scalar(0), shape}), w.op("Cast", {in()}, {{"to", kInt64}}), above_zero(in())},
                {{"axis", 1}});
  }

  Ref operator()(const layer::Embedding& embedding) const {
    return times(w.op("Gather", {own(0), w.op("Cast", {in()}, {{"to", kInt64}})}), embedding.scale);
  }

  Ref operator()(const layer::Tokens& /*tokens*/) const {
    return permuted(reshaped(in(), {in_shape()[0], -1}), {0, 2, 1});
  }

  Ref operator()(const layer::ClassToken& /*token*/) const {
    const Ref shape =
        w.op("Concat", {w.op("Shape", {in()}, {{"end", 1}}), w.integers({1, node.shape[1]})}, {{"axis", 0}});
    return w.op("Concat", {w.op("Expand", {own(0), shape}), in()}, {{"axis", 1}});
  }

  Ref operator()(const layer::Positions& positions) const {
    return w.op("Add", {in(), positions.learnt ? own(0) : w.constant(sinusoids(node.shape[0], node.shape[1]))});
  }

  Ref operator()(const layer::Attention& attention) const {
    const int64_t length = node.shape[0];
    const int64_t depth = node.shape[1] / attention.heads;
    const auto heads_of = [&](int part, const Shape& order) {
      const Ref all = projected(in(), tensor(0).chunk(3)[part], constant(tensor(1).chunk(3)[part]));
      return permuted(reshaped(all, {length, attention.heads, depth}), order);
    };
    Ref scores = times(w.op("MatMul", {heads_of(0, {0, 2, 1, 3}), heads_of(1, {0, 2, 3, 1})}), 1 / std::sqrt(depth));
    if (!padding.counted.empty()) {
      scores = w.op(
          "Where", {reshaped(padding.counted, {1, 1, length}), scores, w.scalar(std::numeric_limits<float>::lowest())});
    }
    const Ref mixed = w.op("MatMul", {w.op("Softmax", {scores}), heads_of(2, {0, 2, 1, 3})});
    return projected(reshaped(permuted(mixed, {0, 2, 1, 3}), node.shape), tensor(2), own(3));
  }

  Ref operator()(const layer::Recurrent& recurrent) const {
    const bool lstm = recurrent.cell == layer::Recurrent::Cell::kLstm;
    std::vector<Tensor> weights;
    weights.reserve(node.parameters.size());
    for (const int own : node.parameters) weights.push_back(model.tensors()[own]);
    Names lengths;
    if (!padding.lengths.empty()) lengths.push_back(w.op("Cast", {reshaped(padding.lengths, {})}, {{"to", kInt32}}));
    const Names outputs = add_recurrent(w, lstm, permuted(in(), {1, 0, 2}), weights, lengths);
    return reshaped(recurrent.last ? permuted(outputs[1], {1, 0, 2}) : permuted(outputs[0], {2, 0, 1, 3}), node.shape);
  }

  Ref operator()(const layer::Traced& /*traced*/) const { return add_traced(w, model, node, values); }
  Ref operator()(const layer::Adapter& /*adapter*/) const {
    throw RunError("the adapter {} has not been merged", node.name);
  }

  Ref operator()(const layer::Summary& summary) const {
    if (summary.first) return reshaped(w.op("Gather", {in(), w.integers({0})}, {{"axis", 1}}), node.shape);
    if (padding.counted.empty()) return w.op("ReduceMean", {in()}, {{"axes", Shape{1}}, {"keepdims", 0}});
    const Ref kept = w.op("Where", {reshaped(padding.counted, {in_shape()[0], 1}), in(), w.scalar(0)});
    return w.op("Div", {w.op("ReduceSum", {kept, w.integers({1})}, {{"keepdims", 0}}),
                        w.op("Cast", {padding.lengths}, {{"to", kFloat}})});
  }
};

}  // namespace

Names add_recurrent(GraphWriter& writer, bool lstm, const std::string& steps, const std::vector<Tensor>& weights,
                    const Names& optional) {
  const int64_t width = weights[1].size(1);
  // PyTorch's gates are input, forget, cell, output, or reset, update, new. ONNX has them in another order.
  const Tensor gates = tensor_of(lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2});
  const auto of_all_directions = [&](size_t role) {
    std::vector<Tensor> all;
    for (size_t which = role; which < weights.size(); which += 4)
      all.push_back(weights[which].unflatten(0, {-1, width}).index_select(0, gates).flatten(0, 1));
    return at::stack(all);
  };
  Names inputs{steps};
  for (const Tensor& part :
       {of_all_directions(0), of_all_directions(1), at::cat({of_all_directions(2), of_all_directions(3)}, 1)})
    inputs.push_back(writer.constant(to_array(part)));
  inputs.insert(inputs.end(), optional.begin(), optional.end());
  Attributes attributes{{"hidden_size", width}, {"direction", weights.size() > 4 ? "bidirectional" : "forward"}};
  if (!lstm) attributes["linear_before_reset"] = 1;
  return writer.op(lstm ? "LSTM" : "GRU", inputs, attributes, lstm ? 3 : 2);
}

Outputs add_network(GraphWriter& writer, const Model& model, const std::string& inputs) {
  const Graph& graph = model.graph();
  const Padding padding = graph.reads_text() ? padding_of(writer, inputs, graph.nodes()[0].shape[0]) : Padding{};
  Names values{inputs};
  for (const Node& node : std::span(graph.nodes()).subspan(1)) {
    values.push_back(std::visit(Translate{writer, model, node, values, padding}, node.layer));
  }
  return {.features = values[graph.features()], .logits = values.back()};
}

}  // namespace medley::onnx
