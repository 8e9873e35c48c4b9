#include "core/schema.h"

#include <array>
#include <optional>

#include "medley/errors.h"

namespace medley {
namespace {

bool fits(const Array& array, const Field& field) {
  return array.dtype() == field.dtype &&
         std::ranges::equal(array.shape(), field.shape, [](int64_t side, const Extent& extent) {
           return extent.bounded ? side <= extent.size : side == extent.size;
         });
}

}  // namespace

std::string_view name_of(Content content) {
  constexpr std::array kNames{"weights", "prototypes", "representations", "predictions", "images",
                              "labels",  "counts",     "metrics",         "statistics"};
  return kNames[static_cast<size_t>(content)];
}

Extent up_to(int64_t most) {
  Extent extent(most);
  extent.bounded = true;
  return extent;
}

std::string Field::describe() const {
  std::vector<std::string> sides;
  sides.reserve(shape.size());
  for (const Extent& extent : shape) sides.push_back(fmt::format("{}{}", extent.bounded ? "≤" : "", extent.size));
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(sides, ", "));
}

Shape Field::largest_shape() const {
  Shape largest(shape.size());
  std::ranges::transform(shape, largest.begin(), &Extent::size);
  return largest;
}

int64_t Field::most_scalars() const {
  int64_t count = 1;
  for (const Extent& extent : shape) count *= extent.size;
  return count;
}

Arrays zeros_for(const Schema& schema) {
  Arrays arrays;
  for (const Field& field : schema)
    std::ranges::fill((arrays[field.name] = Array(field.dtype, field.largest_shape())).bytes(), std::byte{0});
  return arrays;
}

Schema schema_for(Schema schema, std::string_view architecture) {
  std::erase_if(schema,
                [&](const Field& field) { return !field.architecture.empty() && field.architecture != architecture; });
  return schema;
}

void check_message(const Arrays& message, const Schema& schema, std::string_view sender) {
  for (const auto& [name, array] : message) {
    if (std::ranges::find(schema, name, &Field::name) == schema.end()) {
      throw RunError("{} sent \"{}\", which the schema does not declare", sender, name);
    }
  }
  std::optional<int64_t> rows;
  for (const Field& field : schema) {
    const auto found = message.find(field.name);
    if (found == message.end()) throw RunError("{} left out \"{}\"", sender, field.name);
    const Array& array = found->second;
    if (!fits(array, field)) {
      throw RunError("{} sent \"{}\" as {}; the schema says {}", sender, field.name, array.describe(),
                     field.describe());
    }
    for (size_t side = 0; side < field.shape.size(); ++side) {
      if (!field.shape[side].bounded) continue;
      const int64_t size = array.shape()[side];
      if (rows && *rows != size) {
        throw RunError("{} sent \"{}\" with {} rows, and other fields with {}", sender, field.name, size, *rows);
      }
      rows = size;
    }
  }
}

int64_t count_scalars(const Arrays& message) {
  int64_t count = 0;
  for (const auto& [name, array] : message) count += array.count();
  return count;
}

}  // namespace medley
