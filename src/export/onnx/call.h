// One operation of a traced layer, as its translation sees it.
#pragma once

#include <functional>

#include "export/onnx/traced.h"
#include "model/traced.h"

namespace medley::onnx {

/// A traced layer that is being written.
struct Tracing {
  GraphWriter& writer;
  const Program& program;
  TracedValues examples;     ///< From a run on kExampleSamples samples.
  std::vector<Names> refs;   ///< For each value. Empty for a constant that nothing has needed yet.
  std::vector<bool> varies;  ///< Whether a value depends on the inputs or their number.
  Names parameter_names;
};

inline constexpr int64_t kExampleSamples = 2;

/// Arguments are asked for by their place in the operator's schema.
class Call {
 public:
  Call(Tracing& tracing, const Program::Operation& operation) : tracing_(tracing), operation_(operation) {}

  GraphWriter& writer() const { return tracing_.writer; }
  const std::string& name() const { return operation_.name; }
  const std::string& overload() const { return operation_.overload; }
  std::string op(const std::string& type, const Names& inputs, const Attributes& attributes = {}) const {
    return writer().op(type, inputs, attributes);
  }
  /// Throws Untranslatable unless this holds.
  void require(bool fine) const;

  bool has(size_t place) const;
  size_t count(size_t place) const { return has(place) ? operation_.arguments[place].items.size() : 0; }
  /// A tensor, or a number, as this type or as its own. Empty if the argument is absent.
  std::string ref(size_t place, std::optional<at::ScalarType> type = {}, size_t item = 0) const;
  /// The same as the type of the result.
  std::string operand(size_t place, size_t item = 0) const { return ref(place, result().scalar_type(), item); }
  /// What a tensor, or a number, was in the example.
  Tensor example(size_t place, size_t item = 0) const;
  /// A tensor that must not depend on the inputs.
  Tensor fixed(size_t place, size_t item = 0) const;
  const std::vector<Tensor>& results() const { return tracing_.examples[tracing_.refs.size()]; }
  const Tensor& result() const { return results().front(); }

  double number(size_t place, double fallback = 0) const;
  int64_t whole(size_t place, int64_t fallback = 0) const;
  bool flag(size_t place) const { return number(place) != 0; }
  std::string text(size_t place) const;
  /// With `length`, a single one is repeated.
  Shape wholes(size_t place, size_t length = 0) const;
  /// Whole numbers that may follow the batch's size, as an int64 list. `open` replaces each −1.
  std::string sizes(size_t place, int64_t open = -1) const;

  std::string constant(const Tensor& tensor) const;
  /// A number of the result's type.
  std::string scalar(double value) const { return constant(result().new_full({}, value)); }

 private:
  const Program::Item& item_at(size_t place, size_t item = 0) const {
    return operation_.arguments.at(place).items.at(item);
  }

  Tracing& tracing_;
  const Program::Operation& operation_;
};

/// Each gives a value for each of the operation's results.
using Translations = std::map<std::string, std::function<Names(const Call&)>>;

/// By the operator's name: those on each element, those that move or reduce values, and the layers of networks.
Translations elementwise_translations();
Translations shape_translations();
Translations layer_translations();

}  // namespace medley::onnx
