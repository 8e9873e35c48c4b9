#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace medley {

/// The choice with the least edit distance from `word`, ignoring case. Empty when there are no choices.
std::string nearest(std::string_view word, const std::vector<std::string>& choices);

/// The end of an error about an unknown name: `did you mean "a"? The choices are a, b, c`.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

std::string lower_case(std::string_view text);

struct Character {
  int32_t code = 0;  ///< Negative if the bytes are not UTF-8.
  size_t bytes = 0;
};

/// Of text that is not empty.
Character first_character(std::string_view text);

/// `text` with whatever could steer a terminal spelt out: control characters other than newline, marks that change the
/// direction of writing, and bytes that are not UTF-8.
std::string printable(std::string_view text);

/// A message without the middle of any line that is too long to read.
std::string abridged(std::string_view message);

/// "a, b and 3 more", with at most `most` of the names.
std::string first_few(const std::vector<std::string>& names, size_t most = 5);

/// `text` as one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// A text file's bytes as UTF-8 with LF line ends, from UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte-order
/// mark.
std::string decode_text(std::string_view bytes);

/// 1234567 as "1,234,567".
std::string with_commas(int64_t number);

/// 1536 as "1.5 KiB".
std::string human_bytes(int64_t bytes);

/// 3725 as "1:02:05", and 65 as "1:05".
std::string human_duration(double seconds);

}  // namespace medley
