#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "core/array.h"

namespace medley {

using Tensor = at::Tensor;
using Tensors = std::map<std::string, Tensor>;

/// A tensor that shares the array's memory, or on a GPU is a copy of it.
Tensor to_tensor(const Array& array);
/// One that stays on the CPU.
Tensor to_host_tensor(const Array& array);
/// An array that shares the tensor's memory, if that is contiguous and on the CPU.
Array to_array(const Tensor& tensor);

Tensor zeros(const Shape& shape, DType dtype = DType::kFloat32);

/// A one-dimensional copy of `values`.
template <class T>
Tensor tensor_of(const std::vector<T>& values) {
  return to_tensor(Array::from(values));
}

/// A tensor of no dimensions.
template <class T>
Tensor scalar_of(T value) {
  return tensor_of(std::vector{value})[0];
}

/// Whether a loss is fit to step on: finite, or on a GPU, where asking would stall it and the run finds out later.
bool may_step_on(const Tensor& loss);

/// Sets how many threads one operation may use. The count changes the order of additions, and so the bits.
void set_operator_threads(int count);
/// Makes the calling thread follow that setting.
void adopt_operator_threads();

}  // namespace medley
