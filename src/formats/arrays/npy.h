#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "medley/array.h"
#include "medley/config.h"

namespace medley {

/// A NumPy array of numbers or strings, as it was stored. Errors are InputError, for the caller to name the file in.
struct Npy {
  Shape shape;
  char kind = 'f';   ///< NumPy's letter: b, i, u, f, U or S.
  int64_t item = 4;  ///< The bytes of one value.
  bool big_endian = false;
  bool column_major = false;
  std::string_view bytes;
  std::shared_ptr<const std::string> owner;  ///< Of the bytes, unless they belong to the caller.

  /// From a code such as "<f4".
  void set_type(std::string_view code);
  bool is_text() const { return kind == 'U' || kind == 'S'; }

  /// The numbers in row-major order, held to the range of a type of whole numbers. `axes` transposes them as NumPy
  /// does.
  Array numbers(DType dtype, std::vector<size_t> axes = {}) const;
  /// Each value of a vector or a matrix as text, row by row.
  Names texts() const;
};

/// Gives up to so many more bytes of a file.
using ByteSource = std::function<std::string(int64_t most)>;

/// The text of an NPY file's header, after which its values begin.
std::string read_npy_header(const ByteSource& read);

/// A whole NPY file of version 1, 2 or 3. Object arrays and structured arrays are refused.
Npy read_npy(const ByteSource& read);

}  // namespace medley
