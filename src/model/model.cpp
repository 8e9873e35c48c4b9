#include "medley/model.h"

#include "medley/errors.h"
#include "model/device.h"
#include "model/executors.h"

namespace medley {

std::vector<bool> Phase::learning(const Graph& graph) const {
  std::vector<bool> learns(graph.parameters().size());
  for (int node = first; training && node < end && node <= graph.last(); ++node) {
    for (const int parameter : graph.nodes()[node].parameters)
      learns[parameter] = graph.parameters()[parameter].trained;
  }
  return learns;
}

std::vector<Tensor> Pass::backward(const Tensor& loss) {
  if (loss.requires_grad()) loss.backward();  // Features need not depend on any weight.
  return propagate();
}

Tensor initial_value(const Parameter& parameter, const Stream& stream) {
  Stream draws = stream.fork(parameter.name);
  const Array array(DType::kFloat32, parameter.shape);
  for (float& value : array.values<float>()) {
    double draw = 1;
    if (parameter.start == Parameter::Start::kUniform) draw = 2 * draws.uniform() - 1;
    if (parameter.start == Parameter::Start::kNormal) draw = draws.normal();
    value = static_cast<float>(parameter.scale * draw);
  }
  return to_tensor(array);
}

Model::Model(std::shared_ptr<const Graph> graph, Executor executor, const Stream& stream)
    : graph_(std::move(graph)), executor_(executor) {
  for (const Parameter& parameter : graph_->parameters()) tensors_.push_back(initial_value(parameter, stream));
}

Model::Model(std::shared_ptr<const Graph> graph, Executor executor, const Tensors& values)
    : graph_(std::move(graph)), executor_(executor), tensors_(graph_->parameters().size()) {
  if (values.size() != tensors_.size()) {
    throw RunError("{} has {} tensors, and was given {}", graph_->name(), tensors_.size(), values.size());
  }
  for (const auto& [name, value] : values) tensors_[index_of(name, value)] = value;
}

Tensors Model::named_tensors() const {
  Tensors named;
  for (size_t i = 0; i < tensors_.size(); ++i) named.emplace(graph_->parameters()[i].name, tensors_[i]);
  return named;
}

Tensors Model::changing_tensors() const {
  Tensors named = named_tensors();
  for (const Parameter& parameter : graph_->parameters()) {
    if (parameter.frozen) named.erase(parameter.name);
  }
  return named;
}

size_t Model::index_of(const std::string& name, const Tensor& value) const {
  const std::optional<int> index = graph_->find_parameter(name);
  if (!index) throw RunError("{} has no tensor \"{}\"", graph_->name(), name);
  const Shape& shape = graph_->parameters()[*index].shape;
  if (value.sizes().vec() != shape || value.scalar_type() != at::kFloat) {
    throw RunError("\"{}\" of {} is float32{}, and cannot take {}", name, graph_->name(), shape,
                   to_array(value).describe());
  }
  return *index;
}

void Model::load(const Tensors& values) {
  for (const auto& [name, value] : values) {
    const size_t index = index_of(name, value);
    if (!graph_->parameters()[index].frozen) tensors_[index].copy_(value.detach());
  }
}

Model Model::with(const Tensors& values) const {
  Model other = *this;
  for (const auto& [name, value] : values) {
    const size_t index = index_of(name, value);
    if (!graph_->parameters()[index].frozen) other.tensors_[index] = value.detach().contiguous();
  }
  return other;
}

Model Model::with_spare_statistics() const {
  Model other = *this;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    if (!graph_->parameters()[i].trained && !graph_->parameters()[i].frozen) other.tensors_[i] = tensors_[i].clone();
  }
  return other;
}

bool Model::shares_weights_with(const Model& other) const {
  return std::ranges::equal(tensors_, other.tensors_, [](const Tensor& a, const Tensor& b) { return a.is_same(b); });
}

std::unique_ptr<Pass> Model::begin(const Phase& phase) const {
  if (executor_ == Executor::kCpu && !on_gpu()) return begin_cpu_pass(*this, phase);
  return in_precision(begin_torch_pass(*this, phase));
}

}  // namespace medley
