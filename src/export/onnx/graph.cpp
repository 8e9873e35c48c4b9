#include "export/onnx/graph.h"

#include <onnx.pb.h>

#include <array>
#include <bit>

#include "core/text.h"
#include "medley/errors.h"

namespace medley::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are written as they lie in memory");

void set_attribute(const Attributes::mapped_type& value, proto::OnnxNode::Attribute& attribute) {
  using Attribute = proto::OnnxNode::Attribute;
  if (const auto* real = std::get_if<double>(&value)) {
    attribute.set_type(Attribute::REAL);
    attribute.set_real(static_cast<float>(*real));
  } else if (const auto* whole = std::get_if<int64_t>(&value)) {
    attribute.set_type(Attribute::WHOLE);
    attribute.set_whole(*whole);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    attribute.set_type(Attribute::TEXT);
    attribute.set_text(*text);
  } else {
    attribute.set_type(Attribute::WHOLES);
    for (const int64_t entry : std::get<Shape>(value)) attribute.add_wholes(entry);
  }
}

void declare(const std::string& name, ElementType type, const Shape& sample, proto::OnnxValue& value) {
  value.set_name(name);
  proto::OnnxValue::Tensor& tensor = *value.mutable_type()->mutable_tensor();
  tensor.set_element_type(type);
  tensor.mutable_shape()->add_sides()->set_name("samples");
  for (const int64_t side : sample) tensor.mutable_shape()->add_sides()->set_size(side);
}

}  // namespace

GraphWriter::GraphWriter() : model_(std::make_shared<proto::OnnxModel>()) {}

std::string GraphWriter::fresh_name(const std::string& hint) { return fmt::format("{}_{}", hint, names_++); }

std::string GraphWriter::input(const std::string& name, ElementType type, const Shape& sample) {
  declare(name, type, sample, *model_->mutable_graph()->add_inputs());
  return name;
}

void GraphWriter::output(const std::string& name, const std::string& value, ElementType type, const Shape& sample) {
  add_node("Identity", {value}, {name}, {});
  declare(name, type, sample, *model_->mutable_graph()->add_outputs());
}

std::string GraphWriter::constant(const Array& array, std::string name) {
  constexpr std::array kTypes{kBool, kUint8, kInt64, kFloat, kDouble};  // in DType's order
  if (name.empty()) name = fresh_name("constant");
  if (!constants_.insert(name).second) return name;
  proto::OnnxGraph::Constant& tensor = *model_->mutable_graph()->add_constants();
  for (const int64_t side : array.shape()) tensor.add_sides(side);
  tensor.set_element_type(kTypes[static_cast<size_t>(array.dtype())]);
  tensor.set_name(name);
  tensor.mutable_raw_data()->assign(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
  return name;
}

std::string GraphWriter::scalar(double value) {
  const Array array(DType::kFloat32, {});
  array.values<float>()[0] = static_cast<float>(value);
  return constant(array);
}

void GraphWriter::add_node(const std::string& type, const Names& inputs, const Names& outputs,
                           const Attributes& attributes) {
  proto::OnnxNode& node = *model_->mutable_graph()->add_nodes();
  for (const std::string& name : inputs) node.add_inputs(name);
  for (const std::string& name : outputs) node.add_outputs(name);
  node.set_name(outputs.front());
  node.set_operation(type);
  for (const auto& [name, value] : attributes) {
    proto::OnnxNode::Attribute& attribute = *node.add_attributes();
    attribute.set_name(name);
    set_attribute(value, attribute);
  }
}

Names GraphWriter::op(const std::string& type, const Names& inputs, const Attributes& attributes, int outputs) {
  Names names(outputs);
  for (std::string& name : names) name = fresh_name(type);
  add_node(type, inputs, names, attributes);
  return names;
}

std::string GraphWriter::op(const std::string& type, const Names& inputs, const Attributes& attributes) {
  return op(type, inputs, attributes, 1).front();
}

std::string GraphWriter::model(const std::string& name, const std::string& producer_version,
                               const std::map<std::string, std::string>& metadata) {
  constexpr int64_t kIrVersion = 8;  // the first that has operator set 17
  model_->set_ir_version(kIrVersion);
  model_->set_producer_name("medley");
  model_->set_producer_version(producer_version);
  model_->mutable_graph()->set_name(name);
  model_->add_operator_sets()->set_version(kOpset);
  for (const auto& [key, value] : metadata) {
    proto::OnnxModel::Entry& entry = *model_->add_metadata();
    entry.set_key(key);
    entry.set_value(value);
  }
  if (const auto size = static_cast<int64_t>(model_->ByteSizeLong()); size > std::numeric_limits<int32_t>::max())
    throw InputError("{} takes {}, and an ONNX file can hold 2 GiB", name, human_bytes(size));
  return model_->SerializeAsString();
}

}  // namespace medley::onnx
