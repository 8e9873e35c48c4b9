#include "medley/errors.h"
#include "medley/message.h"

namespace medley {

State& State::operator()(const std::string& name, Tensor& member) {
  if (restoring_) {
    const auto found = arrays_.find(name);
    member = found == arrays_.end() ? Tensor() : to_tensor(found->second);
  } else if (member.defined() && !arrays_.emplace(name, to_array(member)).second) {
    throw RunError("the state \"{}\" is listed twice", name);
  }
  return *this;
}

State& State::operator()(const std::string& name, Tensors& members) {
  const std::string prefix = name + '/';
  if (restoring_) {
    members.clear();
    for (const auto& [key, array] : arrays_) {
      if (key.starts_with(prefix)) members.emplace(key.substr(prefix.size()), to_tensor(array));
    }
  } else {
    for (auto& [key, member] : members) (*this)(prefix + key, member);
  }
  return *this;
}

}  // namespace medley
