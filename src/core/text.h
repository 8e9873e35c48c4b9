#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "medley/text.h"

namespace medley {

/// The choice with the least edit distance from `word`, ignoring case. Empty when there are no choices.
std::string nearest(std::string_view word, const std::vector<std::string>& choices);

std::string lower_case(std::string_view text);

struct Character {
  int32_t code = 0;  ///< Negative if the bytes are not UTF-8.
  size_t bytes = 0;
};

/// Of text that is not empty.
Character first_character(std::string_view text);

/// "a, b and 3 more", with at most `most` of the names.
std::string first_few(const std::vector<std::string>& names, size_t most = 5);

/// A text file's bytes as UTF-8 with LF line ends, from UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte-order
/// mark.
std::string decode_text(std::string_view bytes);

/// With a question mark for each character that it lacks.
std::string in_windows_1252(std::string_view text);

}  // namespace medley
