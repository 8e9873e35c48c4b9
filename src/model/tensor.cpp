#include "model/tensor.h"

#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>

#include <array>

#include "core/error.h"

namespace medley {
namespace {

constexpr std::array kScalarTypes{at::kBool, at::kByte, at::kLong, at::kFloat, at::kDouble};  // in DType's order

}  // namespace

Tensor to_tensor(const Array& array) {
  return at::from_blob(
      array.bytes().data(), array.shape(), [array](void* /*data*/) {},
      at::TensorOptions(kScalarTypes[static_cast<size_t>(array.dtype())]));
}

Array to_array(const Tensor& tensor) {
  const auto* type = std::ranges::find(kScalarTypes, tensor.scalar_type());
  if (type == kScalarTypes.end()) {
    throw RunError("a tensor of type {} cannot be sent or saved", c10::toString(tensor.scalar_type()));
  }
  const auto owner = std::make_shared<Tensor>(tensor.detach().contiguous());
  return {static_cast<DType>(type - kScalarTypes.begin()), tensor.sizes().vec(),
          std::shared_ptr<std::byte>(owner, static_cast<std::byte*>(owner->data_ptr()))};
}

Tensor zeros(const Shape& shape, DType dtype) { return to_tensor(Array(dtype, shape)).zero_(); }

void set_operator_threads(int count) { at::set_num_threads(count); }

void adopt_operator_threads() { at::init_num_threads(); }

}  // namespace medley
