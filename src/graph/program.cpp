#include "graph/program.h"

#include <limits>
#include <set>

#include "core/text.h"
#include "graph/layer_json.h"

namespace medley {
namespace {

const Json& list_in(const Json& table, const char* key) {
  if (!table.contains(key) || !table[key].is_array()) throw InputError("{} must be a list", key);
  return table[key];
}

int64_t count_from(const Json& value, const char* key, int64_t most) {
  const int64_t count = whole_number_from(value, key);
  if (count < 0 || count > most) throw InputError("{} is {}, and must be from 0 to {}", key, count, with_commas(most));
  return count;
}

Parameter parameter_from(const Json& entry) {
  constexpr size_t kMostSides = 8;
  if (!entry.contains("name")) throw InputError("a parameter has no name");
  Parameter parameter{.name = name_from(entry["name"], "name"), .trained = entry.value("trained", Json(true)) == true};
  for (const Json& side : list_in(entry, "shape"))
    parameter.shape.push_back(count_from(side, "shape", Graph::kMaxParameters));
  if (parameter.shape.size() > kMostSides || count_of(parameter.shape) < 1 ||
      count_of(parameter.shape) > (parameter.trained ? Graph::kMaxParameters : Graph::kMaxValues))
    throw InputError("{} cannot have the shape {}", parameter.name, parameter.shape);
  return parameter;
}

Program::Item item_from(const Json& item, size_t known) {
  constexpr int64_t kMostResults = 1000;
  if (item.is_null()) return {};
  if (item.is_boolean()) return item.get<bool>();
  if (item.is_number_float()) return item.get<double>();
  if (item.is_number()) return whole_number_from(item, "an argument");
  if (item.is_string()) return name_from(item, "an argument");
  if (item.contains("value")) {
    return Program::Value{static_cast<size_t>(count_from(item["value"], "value", static_cast<int64_t>(known) - 1)),
                          static_cast<size_t>(count_from(item.value("item", Json(0)), "item", kMostResults))};
  }
  if (item.contains("samples")) return Program::Samples{count_from(item["samples"], "samples", Graph::kMaxValues)};
  if (item.contains("type")) return Program::Type{name_from(item["type"], "type")};
  if (item.contains("training")) return Program::Training{};
  if (item.contains("real")) return std::strtod(name_from(item["real"], "real").c_str(), nullptr);
  throw InputError("an argument is a list within a list, or a table of no known kind");
}

Program::Operation operation_from(const Json& entry, size_t known) {
  if (!entry.contains("op")) throw InputError("op is missing");
  const std::string name = name_from(entry["op"], "op");
  const size_t dot = std::min(name.find('.'), name.size());
  Program::Operation operation{name.substr(0, dot), name.substr(std::min(dot + 1, name.size()))};
  if (operation.overload == "default") operation.overload.clear();
  for (const Json& given : list_in(entry, "args")) {
    Program::Argument& argument = operation.arguments.emplace_back(std::vector<Program::Item>(), given.is_array());
    for (const Json& item : given.is_array() ? given : Json::array({given}))
      argument.items.push_back(item_from(item, known));
  }
  return operation;
}

const Program::Item& item_at(const Program::Operation& operation, size_t place) {
  static const Program::Item none;
  const bool there = place < operation.arguments.size() && operation.arguments[place].items.size() == 1;
  return there ? operation.arguments[place].items.front() : none;
}

// Attention may keep its three projections in one matrix, which it then slices or splits.
std::optional<size_t> matrix_behind(const Program& program, const Program::Item& weight) {
  const auto* value = std::get_if<Program::Value>(&weight);
  const size_t first_result = program.inputs + program.parameters.size();
  if (value == nullptr || value->number < first_result) return program.parameter_in(weight);
  const Program::Operation& source = program.operations[value->number - first_result];
  if (source.name != "slice" && source.name != "split_with_sizes") return std::nullopt;
  return program.parameter_in(item_at(source, 0));
}

void find_roles(Program& program) {
  std::set<size_t> matrices;
  for (const Program::Operation& operation : program.operations) {
    if (operation.name == "linear") {
      const std::optional<size_t> which = matrix_behind(program, item_at(operation, 1));
      if (which && program.parameters[*which].shape.size() == 2) matrices.insert(*which);
    }
    if (operation.name != "batch_norm") continue;
    if (const bool* learns = std::get_if<bool>(&item_at(operation, 5))) {
      if (*learns) throw InputError("a batch norm may learn only in training");
      continue;
    }
    const std::optional<size_t> mean = program.parameter_in(item_at(operation, 3));
    if (!mean) throw InputError("a batch norm has no running statistics");
    program.running_means.push_back(*mean);
  }
  program.matrices.assign(matrices.begin(), matrices.end());
}

}  // namespace

std::optional<size_t> Program::parameter_in(const Item& item) const {
  const auto* value = std::get_if<Value>(&item);
  if (value == nullptr || value->number < inputs || value->number >= inputs + parameters.size()) return std::nullopt;
  return value->number - inputs;
}

bool has_traced_layers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(),
                             [](const Node& node) { return std::holds_alternative<layer::Traced>(node.layer); });
}

std::shared_ptr<const Program> read_program(const Json& layer, size_t inputs) {
  constexpr int64_t kMostCounted = int64_t{1} << 48U;
  if (!layer.contains("shape")) throw InputError("shape is missing");
  Program program{.inputs = inputs,
                  .shape = shape_from(layer["shape"], "shape"),
                  .flops = count_from(layer.value("flops", Json(0)), "flops", kMostCounted),
                  .values = count_from(layer.value("values", Json(0)), "values", kMostCounted),
                  .vocabulary = count_from(layer.value("vocabulary", Json(0)), "vocabulary",
                                           int64_t{1} << std::numeric_limits<float>::digits),
                  .written = list_in(layer, "operations")};
  if (std::ranges::min(program.shape) < 1) throw InputError("shape has a side below 1");
  std::set<std::string> names;
  for (const Json& entry : list_in(layer, "parameters")) {
    const std::string& name = program.parameters.emplace_back(parameter_from(entry)).name;
    if (!names.insert(name).second) throw InputError("it has the parameter {} twice", name);
  }
  for (const Json& entry : program.written) {
    try {
      program.operations.push_back(operation_from(entry, inputs + names.size() + program.operations.size()));
    } catch (const InputError& error) {
      throw InputError("operation {}: {}", program.operations.size() + 1, error.what());
    }
  }
  if (program.operations.empty()) throw InputError("it has no operations");
  find_roles(program);
  return std::make_shared<Program>(std::move(program));
}

void write_program(const layer::Traced& traced, Json& layer) {
  const Program& program = *traced.program;
  layer["shape"] = program.shape;
  layer["flops"] = program.flops;
  layer["values"] = program.values;
  if (program.vocabulary > 0) layer["vocabulary"] = program.vocabulary;
  layer["parameters"] = Json::array();
  for (const Parameter& parameter : program.parameters) {
    layer["parameters"].push_back(
        {{"name", traced.prefix + parameter.name}, {"shape", parameter.shape}, {"trained", parameter.trained}});
  }
  layer["operations"] = program.written;
}

}  // namespace medley
