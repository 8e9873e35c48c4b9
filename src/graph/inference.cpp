#include "graph/inference.h"

#include <cmath>
#include <limits>

#include "core/text.h"
#include "graph/program.h"
#include "medley/errors.h"

namespace medley {
namespace {

using Start = Parameter::Start;

// Small enough that a product of three cannot overflow.
constexpr int64_t kMaxSide = 1'000'000;
constexpr size_t kMaxJoined = 256;
constexpr int64_t kExactInFloat32 = int64_t{1} << std::numeric_limits<float>::digits;

void require_size(const char* what, int64_t value, int64_t least = 1, int64_t most = kMaxSide) {
  if (value < least || value > most) {
    throw InputError("has {} = {}, which must be from {} to {}", what, value, least, with_commas(most));
  }
}

void require_size(const char* what, Pair value, int64_t least = 1) {
  require_size(what, value.h, least);
  require_size(what, value.w, least);
}

void require_number(const char* what, double value, bool fine, const char* range) {
  if (!std::isfinite(value) || !fine) throw InputError("has {} = {}, which must be {}", what, value, range);
}

void require_positive(const char* what, double value) { require_number(what, value, value > 0, "above 0"); }
void require_rate(const char* what, double value) {
  require_number(what, value, value >= 0 && value < 1, "from 0 to below 1");
}

void require_room(const Shape& values) {
  if (count_of(values) > Graph::kMaxValues) {
    throw InputError("works on {} values for a sample, past the limit of {}", fmt::join(values, "×"),
                     with_commas(Graph::kMaxValues));
  }
}

void require_parts(int64_t count, const char* things, int64_t parts, const char* called) {
  require_size(called, parts);
  if (count % parts != 0) throw InputError("cannot part {} {} into {} {}", count, things, parts, called);
}

struct Inference {
  Node& node;
  const Graph& graph;
  std::vector<Parameter>& parameters;

  const Shape& input(size_t which = 0) const { return graph.nodes()[node.inputs[which]].shape; }

  const Shape& input_that_is(bool fine, const char* wanted) const {
    if (!fine) throw InputError("needs {}, and gets {}", wanted, input());
    return input();
  }

  const Shape& image() const { return input_that_is(input().size() == 3, "channels × height × width"); }
  const Shape& sequence() const { return input_that_is(input().size() == 2, "a sequence"); }
  const Shape& rows() const { return input_that_is(input().size() <= 2, "a flat vector or a sequence"); }
  const Shape& channels() const { return input_that_is(input().size() != 2, "a flat vector or an image"); }
  int64_t vector() const { return input_that_is(input().size() == 1, "a flat vector")[0]; }

  void own(std::string_view role, Shape shape, Start start, double scale, bool trained = true) const {
    parameters.push_back(
        {role.empty() ? node.name : fmt::format("{}.{}", node.name, role), std::move(shape), start, scale, trained});
  }

  void own_weights(const Shape& shape, bool bias) const {
    const int64_t fan_in = count_of({shape.begin() + 1, shape.end()});
    const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
    own("weight", shape, Start::kUniform, bound);
    if (bias) own("bias", {shape[0]}, Start::kUniform, bound);
    node.flops = count_of({2, fan_in, count_of(node.shape)});
  }

  void normalise(const Shape& shape, int64_t width, double epsilon) const {
    require_positive("epsilon", epsilon);
    node.shape = shape;
    own("weight", {width}, Start::kConstant, 1);
    own("bias", {width}, Start::kConstant, 0);
  }

  Shape slide(const Window& window, int64_t depth, Pair dilation = {1, 1}, bool ceil = false) const {
    require_size("size", window.size);
    require_size("stride", window.stride);
    require_size("padding", window.padding, 0);
    require_size("dilation", dilation);
    const Pair reach{(window.size.h - 1) * dilation.h + 1, (window.size.w - 1) * dilation.w + 1};
    const auto steps = [&](int64_t side, int64_t Pair::* along) {
      const int64_t stride = window.stride.*along;
      const int64_t spare = side + 2 * window.padding.*along - reach.*along + (ceil ? stride - 1 : 0);
      if (spare < 0)
        throw InputError("has a {}×{} window, and gets only {}×{}", reach.h, reach.w, input()[1], input()[2]);
      const int64_t count = spare / stride + 1;
      return ceil && (count - 1) * stride >= side + window.padding.*along ? count - 1 : count;
    };
    return {depth, steps(image()[1], &Pair::h), steps(image()[2], &Pair::w)};
  }

  void pool(const Window& window, bool ceil) const {
    node.shape = slide(window, image()[0], {1, 1}, ceil);
    if (2 * window.padding.h > window.size.h || 2 * window.padding.w > window.size.w) {
      throw InputError("is padded by more than half its window");
    }
    require_room({node.shape[1], node.shape[2], window.size.h, window.size.w});
  }

  void operator()(const layer::Input& /*layer*/) const { throw InputError("is a second input"); }

  void operator()(const layer::Conv& conv) const {
    require_size("channels", conv.channels);
    node.shape = slide(conv.window, conv.channels, conv.dilation);
    require_parts(image()[0], "channels", conv.groups, "groups");
    require_parts(conv.channels, "channels", conv.groups, "groups");
    own_weights({conv.channels, image()[0] / conv.groups, conv.window.size.h, conv.window.size.w}, conv.bias);
  }

  void operator()(const layer::BatchNorm& norm) const {
    require_number("momentum", norm.momentum, norm.momentum >= 0 && norm.momentum <= 1, "from 0 to 1");
    normalise(channels(), input()[0], norm.epsilon);
    own("running_mean", {input()[0]}, Start::kConstant, 0, false);
    own("running_var", {input()[0]}, Start::kConstant, 1, false);
  }

  void operator()(const layer::GroupNorm& norm) const {
    require_parts(image()[0], "channels", norm.groups, "groups");
    normalise(image(), image()[0], norm.epsilon);
  }

  void operator()(const layer::LayerNorm& norm) const { normalise(rows(), input().back(), norm.epsilon); }
  void operator()(const layer::Relu& /*layer*/) const { node.shape = input(); }

  void operator()(const layer::Tanh& tanh) const {
    require_positive("scale", tanh.scale);
    node.shape = input();
  }

  void operator()(const layer::Activation& activation) const {
    require_number("slope", activation.slope, true, "finite");
    node.shape = input();
  }

  void operator()(const layer::Dropout& dropout) const {
    require_rate("rate", dropout.rate);
    node.shape = dropout.channels ? image() : input();
  }

  void operator()(const layer::MaxPool& layer) const { pool(layer.window, layer.ceil); }
  void operator()(const layer::AveragePool& layer) const { pool(layer.window, false); }
  void operator()(const layer::GlobalAverage& /*layer*/) const { node.shape = {image()[0]}; }
  void operator()(const layer::Upsample& /*layer*/) const { node.shape = {image()[0], 2 * image()[1], 2 * image()[2]}; }

  void operator()(const layer::Flatten& /*layer*/) const {
    if (graph.reads_text() && input().size() == 2) throw InputError("would take in the padding; use a summary");
    node.shape = {count_of(input())};
  }

  void operator()(const layer::Linear& linear) const {
    require_size("width", linear.width, 1, Graph::kMaxValues);
    node.shape = rows();
    node.shape.back() = linear.width;
    own_weights({linear.width, input().back()}, linear.bias);
  }

  void operator()(const layer::Add& /*layer*/) const {
    if (input(0) != input(1)) throw InputError("cannot add {} and {}", input(0), input(1));
    node.shape = input();
  }

  void operator()(const layer::Concat& /*layer*/) const {
    node.shape = channels();
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      if (!std::ranges::equal(std::span(input(0)).subspan(1), std::span(input(i)).subspan(1))) {
        throw InputError("cannot join {} and {}", input(0), input(i));
      }
      node.shape[0] += input(i)[0];
    }
  }

  void operator()(const layer::Shuffle& shuffle) const {
    require_parts(image()[0], "channels", shuffle.groups, "groups");
    node.shape = image();
  }

  void operator()(const layer::Bins& bins) const {
    vector();
    require_size("width", bins.width);
    node.shape = {bins.width};
  }

  void operator()(const layer::Resize& resize) const {
    require_size("size", resize.size);
    node.shape = {image()[0], resize.size.h, resize.size.w};
    require_room({image()[0], image()[1], resize.size.w});
  }

  void operator()(const layer::Patches& patches) const {
    require_size("filters", patches.filters);
    require_size("pool", patches.pool);
    require_size("pool_stride", patches.pool_stride);
    require_number("threshold", patches.threshold, true, "finite");
    require_positive("epsilon", patches.epsilon);
    const Shape responses = slide({.size = {patches.size, patches.size}}, patches.filters);
    require_room(responses);
    const auto& [rows, columns] = patches.pool;
    if (rows > responses[1] || columns > responses[2])
      throw InputError("pools {}×{} patches, and has only {}×{}", rows, columns, responses[1], responses[2]);
    node.shape = {2 * patches.filters, (responses[1] - rows) / patches.pool_stride.h + 1,
                  (responses[2] - columns) / patches.pool_stride.w + 1};
    const int64_t depth = count_of({image()[0], patches.size, patches.size});
    require_room({patches.filters, depth});
    own("weight", {patches.filters, image()[0], patches.size, patches.size}, Start::kNormal,
        1 / std::sqrt(static_cast<double>(depth)), false);
    own("bias", {patches.filters}, Start::kConstant, 0, false);
    node.flops = count_of({2, depth, count_of(responses)});
  }

  void operator()(const layer::MirrorMean& /*layer*/) const {
    if (image()[0] % 2 != 0) throw InputError("needs channels in pairs, and gets {}", image()[0]);
    node.shape = {image()[0] / 2, image()[1], image()[2]};
  }

  void operator()(const layer::Moments& moments) const {
    require_positive("epsilon", moments.epsilon);
    node.shape = {2 * image()[0]};
  }

  void operator()(const layer::BagOfWords& bag) const {
    if (node.inputs[0] != 0) throw InputError("must read the input");
    vector();
    require_size("vocabulary", bag.vocabulary, 2, kExactInFloat32);
    node.shape = {bag.vocabulary};
  }

  void operator()(const layer::Embedding& embedding) const {
    if (node.inputs[0] != 0 || (graph.last() > 0 && !graph.reads_text())) {
      throw InputError("must read the input, and the first layer must be an embedding");
    }
    require_size("vocabulary", embedding.vocabulary, 2, kExactInFloat32);
    require_size("width", embedding.width);
    require_positive("scale", embedding.scale);
    node.shape = {vector(), embedding.width};
    own("weight", {embedding.vocabulary, embedding.width}, Start::kNormal, 1);
  }

  void operator()(const layer::Tokens& /*layer*/) const { node.shape = {image()[1] * image()[2], image()[0]}; }

  void operator()(const layer::ClassToken& /*layer*/) const {
    if (graph.reads_text()) throw InputError("is not needed: text begins with a start token");
    node.shape = {sequence()[0] + 1, sequence()[1]};
    own("", {1, 1, sequence()[1]}, Start::kConstant, 0);
  }

  void operator()(const layer::Positions& positions) const {
    node.shape = sequence();
    if (positions.learnt) own("", {1, sequence()[0], sequence()[1]}, Start::kNormal, 0.02);
  }

  void operator()(const layer::Attention& attention) const {
    node.shape = sequence();
    const int64_t length = node.shape[0];
    const int64_t width = node.shape[1];
    require_parts(width, "values", attention.heads, "heads");
    require_rate("dropout", attention.dropout);
    require_room({attention.heads, length, length});
    own("in_proj_weight", {3 * width, width}, Start::kUniform, std::sqrt(1.5 / static_cast<double>(width)));
    own("in_proj_bias", {3 * width}, Start::kConstant, 0);
    own("out_proj.weight", {width, width}, Start::kUniform, 1 / std::sqrt(static_cast<double>(width)));
    own("out_proj.bias", {width}, Start::kConstant, 0);
    node.flops = count_of({2, length, width, 4 * width + 2 * length});
  }

  void operator()(const layer::Recurrent& recurrent) const {
    require_size("width", recurrent.width);
    const int64_t gates = (recurrent.cell == layer::Recurrent::Cell::kLstm ? 4 : 3) * recurrent.width;
    const int64_t directions = recurrent.bidirectional ? 2 : 1;
    require_room({sequence()[0], directions, gates});
    node.shape = {directions * recurrent.width};
    if (!recurrent.last) node.shape.insert(node.shape.begin(), sequence()[0]);
    const double bound = 1 / std::sqrt(static_cast<double>(recurrent.width));
    for (int64_t direction = 0; direction < directions; ++direction) {
      const std::string ending = direction == 0 ? "_l0" : "_l0_reverse";
      own("weight_ih" + ending, {gates, sequence()[1]}, Start::kUniform, bound);
      own("weight_hh" + ending, {gates, recurrent.width}, Start::kUniform, bound);
      own("bias_ih" + ending, {gates}, Start::kUniform, bound);
      own("bias_hh" + ending, {gates}, Start::kUniform, bound);
    }
    node.flops = count_of({2 * directions, sequence()[0], gates, sequence()[1] + recurrent.width});
  }

  void operator()(const layer::Summary& /*layer*/) const { node.shape = {sequence()[1]}; }

  void operator()(const layer::Traced& traced) const {
    node.shape = traced.program->shape;
    node.flops = traced.program->flops;
    parameters = traced.program->parameters;
    for (Parameter& parameter : parameters) parameter.name.insert(0, traced.prefix);
  }

  void operator()(const layer::Adapter& adapter) const {
    require_size("rank", adapter.rank);
    require_positive("scale", adapter.scale);
    const Shape& matrix = graph.parameters()[graph.adapted_by(adapter, node.inputs[0])].shape;
    node.shape = input();
    own("down", {adapter.rank, matrix[1]}, Start::kUniform, 1 / std::sqrt(static_cast<double>(matrix[1])));
    own("up", {matrix[0], adapter.rank}, Start::kConstant, 0);
  }
};

void check_inputs(const Node& node, const Graph& graph) {
  const size_t count = node.inputs.size();
  if (const auto* traced = std::get_if<layer::Traced>(&node.layer)) {
    if (count == 0 || count != traced->program->inputs) throw InputError("cannot take {} inputs", count);
  } else if (std::holds_alternative<layer::Concat>(node.layer)) {
    if (count < 2 || count > kMaxJoined) throw InputError("needs from 2 to {} inputs, and gets {}", kMaxJoined, count);
  } else if (const bool sum = std::holds_alternative<layer::Add>(node.layer); count != (sum ? 2U : 1U)) {
    throw InputError("needs {}, and gets {}", sum ? "two inputs" : "one input", count);
  }
  for (const int input : node.inputs) {
    if (input < 0 || input > graph.last()) throw InputError("reads node {}, which does not come before it", input);
    if (input == 0 && graph.reads_text() && !std::holds_alternative<layer::Embedding>(node.layer) &&
        !std::holds_alternative<layer::BagOfWords>(node.layer)) {
      throw InputError("reads token ids, which only an embedding or a bag of words may");
    }
  }
}

}  // namespace

std::vector<Parameter> infer(Node& node, const Graph& graph) {
  check_inputs(node, graph);
  std::vector<Parameter> parameters;
  std::visit(Inference{.node = node, .graph = graph, .parameters = parameters}, node.layer);
  require_room(node.shape);
  return parameters;
}

}  // namespace medley
