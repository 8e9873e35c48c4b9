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

/// `text` with control characters other than newline spelt out, so that it cannot steer a terminal.
std::string printable(std::string_view text);

/// `text` as one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// A text file's bytes as UTF-8 with LF line ends, whether it was saved as UTF-8, UTF-16 or Latin-1.
std::string decode_text(std::string_view bytes);

/// 1234567 as "1,234,567".
std::string with_commas(int64_t number);

/// 1536 as "1.5 KiB".
std::string human_bytes(int64_t bytes);

/// 3725 as "1:02:05", and 65 as "1:05".
std::string human_duration(double seconds);

}  // namespace medley
