// What the text of one cell means, however it is spelt.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace medley {

/// Without the spaces around it, no-break ones included.
std::string_view trimmed(std::string_view cell);

/// In one letter case and one of Unicode's ways to spell it, by NFKC case folding. Turkish İ and ı become i.
std::string folded(std::string_view text);

/// Whether a cell is empty, or says ?, NA, N/A, NaN or NULL.
bool is_blank(std::string_view cell);
/// The same where a number is expected, so that a dash, a dot and None count too.
bool is_blank_number(std::string_view cell);

/// A finite number with this decimal mark. Thousands may be set off by the other mark, a space or an apostrophe.
std::optional<double> number_in(std::string_view cell, char decimal = '.');

/// Whether a cell is a number under either decimal mark.
bool is_number(std::string_view cell);

/// Whether a cell has digits, and no letter before them.
bool begins_with_number(std::string_view cell);
/// Whether a cell is a date in words: "Jan 4", "Monday 12:30" or, in any language, a few words with a day and a year.
bool is_written_date(std::string_view cell);
/// Whether a cell is a date, a time, a range, or an amount with a unit or a currency.
bool is_number_like(std::string_view cell);

/// Whether a cell is a unit of measurement, such as kg, mmol/L or (years).
bool is_unit(std::string_view cell);

/// The words of a name, folded: "PatientID" and "patient_id" both give "patient" and "id".
std::vector<std::string> words_of_name(std::string_view name);

/// Whether a word is in a list that has a space on either side of each.
bool is_listed(std::string_view word, std::string_view list);

/// The order of names for people: numbers by value, then "site 2" before "site 10".
bool comes_before(std::string_view a, std::string_view b);

/// Visits the words of a folded text until `visit` returns false. A word is a run of letters and digits, or one
/// character of a script that is written without spaces.
void for_each_word(std::string_view text, const std::function<bool(std::string_view)>& visit);

/// The 52 bits that stand for a word or a category. Stored fits rest on them, so they never change.
uint64_t hash_of(std::string_view key);

}  // namespace medley
