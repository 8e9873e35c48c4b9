// What a traced layer computes. docs/own-networks.md describes it as a file has it.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/versioned.h"
#include "medley/graph.h"

namespace medley {

/// Values are numbered: the layer's inputs, then its parameters, and then each operation's results.
struct Program {
  struct Value {
    size_t number = 0;
    size_t item = 0;  ///< Of an operation with several results.
  };
  /// This many times the batch's size.
  struct Samples {
    int64_t times = 1;
  };
  /// A type of element, by PyTorch's name for it.
  struct Type {
    std::string name;
  };
  /// True in training.
  struct Training {};

  using Item = std::variant<std::monostate, bool, int64_t, double, std::string, Value, Samples, Type, Training>;

  /// One item, or a list of them.
  struct Argument {
    std::vector<Item> items;
    bool is_list = false;
  };

  struct Operation {
    std::string name;  ///< Of an ATen operator, such as "add".
    std::string overload;
    std::vector<Argument> arguments;
  };

  size_t inputs = 0;
  std::vector<Parameter> parameters;
  std::vector<Operation> operations;  ///< The last one gives the layer's output.
  Shape shape;                        ///< Of that output, for one sample.
  int64_t flops = 0;
  int64_t values = 0;                 ///< That its operations make of one sample.
  int64_t vocabulary = 0;             ///< If its input is token ids.
  std::vector<size_t> running_means;  ///< The parameters that are those of a batch norm that learns.
  std::vector<size_t> matrices;       ///< Those that are a linear layer's weights, or are cut up into several.
  Json written;                       ///< Its "operations".

  /// Which parameter an item is, if it is one.
  std::optional<size_t> parameter_in(const Item& item) const;
};

bool has_traced_layers(const Graph& graph);

/// The keys that a traced layer has beside those of every layer.
inline constexpr std::array kProgramKeys{"shape", "parameters", "operations", "flops", "values", "vocabulary"};

/// Checks that each operation reads only what comes before it. Whether libtorch may and can run it shows when it runs.
std::shared_ptr<const Program> read_program(const Json& layer, size_t inputs);
void write_program(const layer::Traced& traced, Json& layer);

}  // namespace medley
