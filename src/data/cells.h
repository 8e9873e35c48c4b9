// What the text of one cell means, however it is spelt.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace medley {

/// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view cell);

/// In lower case, for Latin-1, Greek and Cyrillic letters. Full-width forms, no-break spaces and Latin-1's accents are
/// brought to one spelling too.
std::string folded(std::string_view text);

/// Whether a cell is empty, or says ?, NA, N/A, NaN or NULL.
bool is_blank(std::string_view cell);
/// The same where a number is expected, so that a dash, a dot and None count too.
bool is_blank_number(std::string_view cell);

/// A finite number with this decimal mark. Thousands may be set off by the other mark, a space or an apostrophe.
std::optional<double> number_in(std::string_view cell, char decimal = '.');

/// Whether a cell is a number under either decimal mark.
bool is_number(std::string_view cell);

/// What all spellings of one name or category share: "Ill" and "ill." give "ill", and "1.0" and "01" give "1".
std::string key_of(std::string_view cell, char decimal = '.');

/// The order of names for people: numbers by value, then "site 2" before "site 10".
bool comes_before(std::string_view a, std::string_view b);

/// Visits the words of a text, folded, until `visit` returns false. A word is a run of letters and digits, or one
/// character of a script that is written without spaces.
void for_each_word(std::string_view text, const std::function<bool(std::string_view)>& visit);

/// The 52 bits that stand for a word or a category. Stored fits rest on them, so they never change.
uint64_t hash_of(std::string_view key);

}  // namespace medley
