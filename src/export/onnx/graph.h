// An ONNX model under construction.
#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "medley/array.h"
#include "medley/config.h"

namespace medley::proto {
class OnnxModel;
}

namespace medley::onnx {

/// The version of the default operator set that all nodes follow.
inline constexpr int64_t kOpset = 17;

/// Values of TensorProto.DataType.
enum ElementType : uint8_t { kFloat = 1, kUint8 = 2, kInt32 = 6, kInt64 = 7, kBool = 9, kDouble = 11 };

using Attributes = std::map<std::string, std::variant<int64_t, double, std::string, Shape>>;

/// Values are known by their names. The first side of each input and output counts samples, and is left open.
class GraphWriter {
 public:
  GraphWriter();

  std::string input(const std::string& name, ElementType type, const Shape& sample);
  void output(const std::string& name, const std::string& value, ElementType type, const Shape& sample);

  /// Without a name, it gets one of its own. A name that is there already stands for what it stood for.
  std::string constant(const Array& array, std::string name = "");
  /// A float32 of no dimensions.
  std::string scalar(double value);
  /// A list of int64, such as a shape.
  std::string integers(const Shape& values) { return constant(Array::from(values)); }

  /// Adds a node, and returns its output. An optional input is left out by an empty name.
  std::string op(const std::string& type, const Names& inputs, const Attributes& attributes = {});
  /// The same for a node with several outputs.
  Names op(const std::string& type, const Names& inputs, const Attributes& attributes, int outputs);

  /// Ends the model, and returns its file. Throws InputError if it would pass protobuf's limit of 2 GiB.
  std::string model(const std::string& name, const std::string& producer_version,
                    const std::map<std::string, std::string>& metadata);

 private:
  std::string fresh_name(const std::string& hint);
  void add_node(const std::string& type, const Names& inputs, const Names& outputs, const Attributes& attributes);

  std::shared_ptr<proto::OnnxModel> model_;
  std::set<std::string> constants_;
  int64_t names_ = 0;
};

}  // namespace medley::onnx
