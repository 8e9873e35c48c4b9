#include "export/onnx/traced.h"

#include "export/onnx/call.h"

namespace medley::onnx {
namespace {

// ONNX gets int64 in place of int32, which an Array cannot hold.
at::ScalarType stored_as(at::ScalarType type) { return type == at::kInt ? at::kLong : type; }

ElementType element_type_of(at::ScalarType type) {
  static const std::map<at::ScalarType, ElementType> types{
      {at::kBool, kBool}, {at::kByte, kUint8}, {at::kLong, kInt64}, {at::kFloat, kFloat}, {at::kDouble, kDouble}};
  return types.at(stored_as(type));
}

bool varies(const Program::Operation& operation, const Tracing& tracing) {
  return std::ranges::any_of(operation.arguments, [&](const Program::Argument& argument) {
    return std::ranges::any_of(argument.items, [&](const Program::Item& item) {
      const auto* value = std::get_if<Program::Value>(&item);
      return value != nullptr ? tracing.varies[value->number] : std::holds_alternative<Program::Samples>(item);
    });
  });
}

const Translations& all_translations() {
  static const Translations all = [] {
    Translations table = elementwise_translations();
    table.merge(shape_translations());
    table.merge(layer_translations());
    return table;
  }();
  return all;
}

}  // namespace

void Call::require(bool fine) const {
  if (!fine) throw Untranslatable("medley cannot write this network's {} in ONNX", name());
}

bool Call::has(size_t place) const {
  return place < operation_.arguments.size() && !operation_.arguments[place].items.empty() &&
         (operation_.arguments[place].is_list || item_at(place).index() != 0);
}

std::string Call::constant(const Tensor& tensor) const {
  return writer().constant(to_array(tensor.to(stored_as(tensor.scalar_type()))));
}

Tensor Call::example(size_t place, size_t item) const {
  const Program::Item& given = item_at(place, item);
  if (const auto* value = std::get_if<Program::Value>(&given)) return tracing_.examples[value->number][value->item];
  if (given.index() == 0) return {};
  if (const auto* real = std::get_if<double>(&given)) return scalar_of(*real);
  return scalar_of(whole(place)).to(std::holds_alternative<bool>(given) ? at::kBool : at::kLong);
}

Tensor Call::fixed(size_t place, size_t item) const {
  const auto* value = std::get_if<Program::Value>(&item_at(place, item));
  require(value != nullptr && !tracing_.varies[value->number]);
  return example(place, item);
}

std::string Call::ref(size_t place, std::optional<at::ScalarType> type, size_t item) const {
  if (!has(place)) return "";
  const Tensor sample = example(place, item);
  const at::ScalarType wanted = type.value_or(sample.scalar_type());
  const auto* value = std::get_if<Program::Value>(&item_at(place, item));
  if (value == nullptr) return constant(sample.to(wanted));
  std::string& known = tracing_.refs[value->number][value->item];
  if (const std::optional<size_t> which = tracing_.program.parameter_in(*value); which && known.empty())
    known = writer().constant(to_array(sample), "network/" + tracing_.parameter_names[*which]);
  if (known.empty()) known = constant(sample);
  if (stored_as(wanted) == stored_as(sample.scalar_type())) return known;
  return op("Cast", {known}, {{"to", element_type_of(wanted)}});
}

double Call::number(size_t place, double fallback) const {
  if (!has(place)) return fallback;
  const auto* real = std::get_if<double>(&item_at(place));
  return real != nullptr ? *real : static_cast<double>(whole(place));
}

int64_t Call::whole(size_t place, int64_t fallback) const {
  if (!has(place)) return fallback;
  if (const auto* truth = std::get_if<bool>(&item_at(place))) return *truth ? 1 : 0;
  return wholes(place).front();
}

std::string Call::text(size_t place) const { return has(place) ? std::get<std::string>(item_at(place)) : ""; }

Shape Call::wholes(size_t place, size_t length) const {
  Shape all;
  for (size_t item = 0; item < count(place); ++item) {
    require(std::holds_alternative<int64_t>(item_at(place, item)));
    all.push_back(std::get<int64_t>(item_at(place, item)));
  }
  if (all.size() == 1 && length > 1) all.resize(length, all.front());
  return all;
}

std::string Call::sizes(size_t place, int64_t open) const {
  Shape each(count(place));
  Shape rest(count(place));
  for (size_t item = 0; item < each.size(); ++item) {
    if (const auto* samples = std::get_if<Program::Samples>(&item_at(place, item))) {
      each[item] = samples->times;
    } else {
      const int64_t size = std::get<int64_t>(item_at(place, item));
      rest[item] = size == -1 ? open : size;
    }
  }
  if (std::ranges::count(each, 0) == std::ssize(each)) return writer().integers(rest);
  const std::string samples = op("Shape", {tracing_.refs.front().front()}, {{"end", 1}});
  return op("Add", {op("Mul", {samples, writer().integers(each)}), writer().integers(rest)});
}

// What does not depend on the inputs is worked out here, and written as a constant.
std::string add_traced(GraphWriter& writer, const Model& model, const Node& node, const Names& values) {
  Tracing tracing{.writer = writer, .program = *std::get<layer::Traced>(node.layer).program};
  std::vector<Tensor> given;
  for (const int input : node.inputs) {
    Shape batch = model.graph().nodes()[input].shape;
    batch.insert(batch.begin(), kExampleSamples);
    given.push_back(zeros(batch) + 1);
    tracing.refs.push_back({values[input]});
  }
  tracing.varies.assign(given.size(), true);
  for (const int parameter : node.parameters) {
    given.push_back(model.tensors()[parameter]);
    tracing.parameter_names.push_back(model.graph().parameters()[parameter].name);
  }
  tracing.refs.resize(given.size(), Names(1));
  tracing.varies.resize(given.size(), false);
  tracing.examples = run_program(node, given, {});
  for (const Program::Operation& operation : tracing.program.operations) {
    const Call call(tracing, operation);
    const bool needed = varies(operation, tracing);
    call.require(needed ? all_translations().contains(operation.name)
                        : &operation != &tracing.program.operations.back());
    Names made = needed ? all_translations().at(operation.name)(call) : Names(call.results().size());
    call.require(made.size() == call.results().size());
    tracing.refs.push_back(std::move(made));
    tracing.varies.push_back(needed);
  }
  return tracing.refs.back().front();
}

}  // namespace medley::onnx
