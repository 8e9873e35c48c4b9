// For a program that shows medley's results. Names come from users' files, so they pass through printable().
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace medley {

/// The end of an error about an unknown name: `did you mean "a"? The choices are a, b, c`.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

/// `text` with whatever could steer a terminal spelt out: control characters other than newline, marks that change the
/// direction of writing, and bytes that are not UTF-8.
std::string printable(std::string_view text);

/// A message without the middle of any line that is too long to read.
std::string abridged(std::string_view message);

/// `text` as one word of a POSIX shell command.
std::string shell_word(std::string_view text);

/// 1234567 as "1,234,567".
std::string with_commas(int64_t number);

/// 1536 as "1.5 KiB".
std::string human_bytes(int64_t bytes);

/// 3725 as "1:02:05", and 65 as "1:05".
std::string human_duration(double seconds);

}  // namespace medley
