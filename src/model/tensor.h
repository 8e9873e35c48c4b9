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

/// A tensor that shares the array's memory.
Tensor to_tensor(const Array& array);
/// An array that shares the tensor's memory, if that is contiguous.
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

/// Sets how many threads one operation may use. The count changes the order of additions, and so the bits.
void set_operator_threads(int count);
/// Makes the calling thread follow that setting.
void adopt_operator_threads();

}  // namespace medley
