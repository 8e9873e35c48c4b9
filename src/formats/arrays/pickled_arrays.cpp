#include "formats/arrays/pickled_arrays.h"

#include "formats/arrays/npy.h"
#include "formats/arrays/pickle.h"
#include "medley/errors.h"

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

// PFLlib keeps text as rows of (a list of token ids, its length). Lists may be shared, so `most` bounds the whole.
Array token_array(const Stored& stored, std::string_view name, size_t most) {
  const std::vector<Object*>& cells = stored.payload->as(Kind::kSequence).items;
  if (stored.shape.size() != 2 || stored.shape[1] != 2 || std::ssize(cells) != count_of(stored.shape) || cells.empty())
    throw InputError("\"{}\" holds Python objects, and not a list of tokens and a length for each sample", name);
  const size_t length = cells.front()->as(Kind::kSequence).items.size();
  if (cells.size() / 2 * length > most) throw InputError("\"{}\" claims more tokens than the file holds", name);
  Array tokens(DType::kInt64, {stored.shape[0], static_cast<int64_t>(length)});
  auto out = tokens.values<int64_t>().begin();
  for (size_t row = 0; row < cells.size() / 2; ++row) {
    const std::vector<Object*>& ids = cells[2 * row]->as(Kind::kSequence).items;
    if (ids.size() != length)
      throw InputError("sample {} has {} tokens, and those before it have {}", row, ids.size(), length);
    for (const Object* id : ids) *out++ = id->as(Kind::kInteger).number;
  }
  return tokens;
}

Array numeric_array(const Stored& stored, std::string_view name) {
  Npy array{.shape = stored.shape, .column_major = stored.column_major};
  array.set_type(fmt::format("{}{}", stored.big_endian ? '>' : '<', stored.code));
  array.bytes = stored.payload->as(Kind::kText).text;
  if (array.is_text() || std::ssize(array.bytes) != count_of({count_of(array.shape), array.item})) {
    throw InputError("\"{}\" has the shape {} but holds {} bytes of the type {:.20}", name, stored.shape,
                     array.bytes.size(), stored.code);
  }
  return array.numbers(array.kind == 'f' ? DType::kFloat32 : DType::kInt64);
}

std::string_view pickle_in(std::string_view npy) {
  const std::string header = read_npy_header([&](int64_t most) {
    const std::string_view taken = npy.substr(0, most);
    npy.remove_prefix(taken.size());
    return std::string(taken);
  });
  if (header.find("'|O'") == std::string::npos) throw InputError("it holds one plain array, not a dict of arrays");
  return npy;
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
    const Stored stored = stored_array(dict[i + 1]);
    const bool tokens = stored.code.starts_with('O');
    arrays[tokens ? name + kTokensSuffix : name] =
        tokens ? token_array(stored, name, npy.size()) : numeric_array(stored, name);
  }
  return arrays;
}

}  // namespace medley
