#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "medley/array.h"

namespace medley {

/// Named arrays with a few lines of text: what every message and every saved state is made of.
struct Bundle {
  Arrays arrays;
  std::map<std::string, std::string> notes;
};

/// A bundle in the safetensors format. Equal bundles give equal bytes. The arrays are shared, not copied.
class Safetensors {
 public:
  explicit Safetensors(const Bundle& bundle);

  /// The bytes, in order, for hashing or writing. They live as long as this object.
  std::vector<std::string_view> pieces() const;
  /// The bytes in one block.
  std::string joined() const;

 private:
  std::string header_;
  std::vector<Array> arrays_;
};

/// Reads safetensors bytes into arrays of their own, widening F16 and BF16 to float32. Throws InputError, naming
/// `source`, if they are malformed.
Bundle parse_safetensors(std::string_view bytes, std::string_view source);

/// The same without copying: the arrays lie in `bytes`, and keep them alive. They are aligned for their type, but not
/// for vector code.
Bundle view_safetensors(std::string bytes, std::string_view source);

}  // namespace medley
