// The numbers that begin each call of put() are field numbers from onnx.proto.
#include "export/onnx_graph.h"

#include <array>
#include <bit>

#include "core/error.h"
#include "core/text.h"

namespace medley::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors and floats are written as they lie in memory");

enum WireType : uint8_t { kVarint = 0, kDelimited = 2, kFixed32 = 5 };

void put_varint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out += static_cast<char>(value | 0x80U);
  out += static_cast<char>(value);
}

void put_tag(std::string& out, unsigned field, WireType type) { put_varint(out, field << 3U | type); }

void put(std::string& out, unsigned field, int64_t value) {
  put_tag(out, field, kVarint);
  put_varint(out, static_cast<uint64_t>(value));
}

// Text, bytes or a nested message.
void put(std::string& out, unsigned field, std::string_view bytes) {
  put_tag(out, field, kDelimited);
  put_varint(out, bytes.size());
  out += bytes;
}

template <class Value>
std::string message_of(unsigned field, const Value& value) {
  std::string message;
  put(message, field, value);
  return message;
}

// An AttributeProto: the value's field, and in field 20 its AttributeType.
std::string attribute(const std::string& name, const Attributes::mapped_type& value) {
  std::string out = message_of(1, name);
  if (const auto* real = std::get_if<double>(&value)) {
    put_tag(out, 2, kFixed32);
    const auto bytes = std::bit_cast<std::array<char, 4>>(static_cast<float>(*real));
    out.append(bytes.begin(), bytes.end());
    put(out, 20, 1);
  } else if (const auto* whole = std::get_if<int64_t>(&value)) {
    put(out, 3, *whole);
    put(out, 20, 2);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    put(out, 4, *text);
    put(out, 20, 3);
  } else {
    for (const int64_t entry : std::get<Shape>(value)) put(out, 8, entry);
    put(out, 20, 7);
  }
  return out;
}

// A ValueInfoProto, by way of TypeProto, its Tensor, TensorShapeProto and its Dimension.
std::string value_info(const std::string& name, ElementType type, const Shape& sample) {
  std::string shape = message_of(1, message_of(2, "samples"));
  for (const int64_t side : sample) put(shape, 1, message_of(1, side));
  std::string tensor = message_of(1, type);
  put(tensor, 2, shape);
  return message_of(1, name) + message_of(2, message_of(1, tensor));
}

}  // namespace

std::string GraphWriter::fresh_name(const std::string& hint) { return fmt::format("{}_{}", hint, names_++); }

std::string GraphWriter::input(const std::string& name, ElementType type, const Shape& sample) {
  put(fields_, 11, value_info(name, type, sample));
  return name;
}

void GraphWriter::output(const std::string& name, const std::string& value, ElementType type, const Shape& sample) {
  add_node("Identity", {value}, {name}, {});
  put(fields_, 12, value_info(name, type, sample));
}

std::string GraphWriter::constant(const Array& array, std::string name) {
  constexpr std::array kTypes{kBool, kUint8, kInt64, kFloat, kDouble};  // in DType's order
  if (name.empty()) name = fresh_name("constant");
  std::string tensor;
  for (const int64_t side : array.shape()) put(tensor, 1, side);
  put(tensor, 2, kTypes[static_cast<size_t>(array.dtype())]);
  put(tensor, 8, name);
  put(tensor, 9, {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()});
  put(fields_, 5, tensor);
  return name;
}

std::string GraphWriter::scalar(double value) {
  const Array array(DType::kFloat32, {});
  array.values<float>()[0] = static_cast<float>(value);
  return constant(array);
}

void GraphWriter::add_node(const std::string& type, const Names& inputs, const Names& outputs,
                           const Attributes& attributes) {
  std::string node;
  for (const std::string& name : inputs) put(node, 1, name);
  for (const std::string& name : outputs) put(node, 2, name);
  put(node, 3, outputs.front());
  put(node, 4, type);
  for (const auto& [name, value] : attributes) put(node, 5, attribute(name, value));
  put(fields_, 1, node);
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
                               const std::map<std::string, std::string>& metadata) const {
  constexpr int64_t kIrVersion = 8;  // the first that has operator set 17
  std::string model = message_of(1, kIrVersion);
  put(model, 2, "medley");
  put(model, 3, producer_version);
  put(model, 7, message_of(2, name) + fields_);
  put(model, 8, message_of(2, kOpset));
  for (const auto& [key, value] : metadata) put(model, 14, message_of(1, key) + message_of(2, value));
  if (std::ssize(model) > std::numeric_limits<int32_t>::max()) {
    throw InputError("{} takes {}, and an ONNX file can hold 2 GiB", name, human_bytes(std::ssize(model)));
  }
  return model;
}

}  // namespace medley::onnx
