#include "data/numpy.h"

#include <bit>
#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "data/dataset.h"
#include "data/pickle.h"

namespace medley {
namespace {

using Kind = Pickle::Kind;
using Object = Pickle::Object;

// The parts of a pickled ndarray.
struct Stored {
  Shape shape;
  std::string_view code;  // "f4", "i8", "O8", …
  bool big_endian;
  bool column_major;
  const Object* payload;
};

const Object& state_of(const Object& object, std::string_view function) {
  if (object.kind != Kind::kCall || object.text != function || object.state == nullptr) {
    throw InputError("it holds something other than NumPy arrays");
  }
  return object.state->as(Kind::kSequence);
}

Stored stored_array(const Object& object) {
  const Object& state = state_of(object, "_reconstruct");
  const Object& dtype = state[2];
  Stored array{.big_endian = state_of(dtype, "dtype")[1].as(Kind::kText).text == ">",
               .column_major = state[3].as(Kind::kInteger).number != 0,
               .payload = &state[4]};
  array.code = dtype[0].as(Kind::kText).text;
  for (const Object* side : state[1].as(Kind::kSequence).items) {
    if (side->as(Kind::kInteger).number < 0) throw InputError("an array has a negative side");
    array.shape.push_back(side->number);
  }
  return array;
}

// Where the value at a row-major position lies in column-major order.
int64_t column_major_position(int64_t position, const Shape& shape) {
  int64_t stored = 0;
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    stored = stored * shape[axis] + position % shape[axis];
  }
  return stored;
}

template <class From>
Array convert(const Stored& stored, std::string_view name) {
  using To = std::conditional_t<std::is_integral_v<From>, int64_t, float>;
  const std::string_view bytes = stored.payload->as(Kind::kText).text;
  const int64_t count = count_of(stored.shape);
  if (bytes.size() != count * sizeof(From)) {
    throw InputError("\"{}\" has the shape {} but holds {} bytes", name, stored.shape, bytes.size());
  }
  if (count * int64_t{sizeof(To)} > kMaxDataBytes) {
    throw InputError("\"{}\" would take more than the limit of {}", name, human_bytes(kMaxDataBytes));
  }
  Array array(dtype_of<To>(), stored.shape);
  const std::span<To> values = array.values<To>();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = stored.column_major ? column_major_position(i, stored.shape) : i;
    std::array<char, sizeof(From)> raw{};
    std::memcpy(raw.data(), bytes.data() + position * sizeof(From), sizeof(From));
    if (stored.big_endian) std::ranges::reverse(raw);
    values[i] = static_cast<To>(std::bit_cast<From>(raw));  // NOLINT(bugprone-signed-char-misuse): i1 is a number
  }
  return array;
}

Array numeric_array(const Object& object, std::string_view name) {
  const Stored stored = stored_array(object);
  if (stored.code == "f4") return convert<float>(stored, name);
  if (stored.code == "f8") return convert<double>(stored, name);
  if (stored.code == "i8" || stored.code == "u8") return convert<int64_t>(stored, name);
  if (stored.code == "i4") return convert<int32_t>(stored, name);
  if (stored.code == "u4") return convert<uint32_t>(stored, name);
  if (stored.code == "i2") return convert<int16_t>(stored, name);
  if (stored.code == "u2") return convert<uint16_t>(stored, name);
  if (stored.code == "i1") return convert<int8_t>(stored, name);
  if (stored.code == "u1" || stored.code == "b1") return convert<uint8_t>(stored, name);
  throw InputError("\"{}\" has the NumPy type {:.20}; float32, float64 and whole numbers are read", name, stored.code);
}

std::string_view pickle_in(std::string_view npy) {
  constexpr std::string_view kMagic = "\x93NUMPY";
  constexpr size_t kLengthAt = 8;
  if (!npy.starts_with(kMagic) || npy.size() < kLengthAt + 4) throw InputError("it does not hold an NPY file");
  const size_t length_bytes = npy[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, npy.data() + kLengthAt, length_bytes);
  npy.remove_prefix(kLengthAt + length_bytes);
  if (length > npy.size()) throw InputError("its NPY header is cut off");
  if (npy.substr(0, length).find("'|O'") == std::string_view::npos) {
    throw InputError("it holds one plain array, not a dict of arrays");
  }
  return npy.substr(length);
}

}  // namespace

Arrays read_pickled_arrays(std::string_view npy) {
  const Pickle pickle(pickle_in(npy));
  const Object& dict = stored_array(pickle.root()).payload->as(Kind::kSequence)[0].as(Kind::kDict);
  constexpr size_t kMaxArrays = 16;  // A pickle can name one large payload many times over.
  if (dict.items.size() > 2 * kMaxArrays) throw InputError("it holds more than {} arrays", kMaxArrays);
  Arrays arrays;
  for (size_t i = 0; i < dict.items.size(); i += 2) {
    const std::string name(dict[i].as(Kind::kText).text);
    arrays[name] = numeric_array(dict[i + 1], name);
  }
  return arrays;
}

}  // namespace medley
