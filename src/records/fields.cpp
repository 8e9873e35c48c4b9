#include "records/fields.h"

#include <limits>

namespace medley {
namespace {

template <class T>
Json as_lists(std::span<const T> values, std::span<const int64_t> shape) {
  if (shape.empty()) return values.front();
  Json list = Json::array();
  for (int64_t row = 0; row < shape.front(); ++row) {
    const size_t size = values.size() / shape.front();
    list.push_back(as_lists(values.subspan(row * size, size), shape.subspan(1)));
  }
  return list;
}

// JSON has null for what is not finite.
void gather_numbers(const Json& json, std::span<const int64_t> shape, std::vector<double>& values) {
  if (shape.empty())
    return values.push_back(json.is_null() ? std::numeric_limits<double>::quiet_NaN() : json.get<double>());
  for (int64_t row = 0; row < shape.front(); ++row) gather_numbers(json.at(row), shape.subspan(1), values);
}

}  // namespace

void Fields::write(const Array& array, Json& json) {
  json = array.dtype() == DType::kInt64 ? as_lists<int64_t>(array.values<int64_t>(), array.shape())
                                        : as_lists<double>(array.values<double>(), array.shape());
}

void Fields::read(const Json& json, Array& array) {
  Shape shape;
  for (const Json* level = &json; level != nullptr && level->is_array();
       level = level->empty() ? nullptr : &level->front())
    shape.push_back(std::ssize(*level));
  std::vector<double> values;
  gather_numbers(json, shape, values);
  array = Array(DType::kFloat64, shape);
  std::ranges::copy(values, array.values<double>().begin());
}

}  // namespace medley
