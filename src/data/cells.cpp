#include "data/cells.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace medley {
namespace {

using namespace std::string_view_literals;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

size_t digits_at(std::string_view text) { return std::ranges::find_if_not(text, is_digit) - text.begin(); }

// Removes the first of `prefixes` that the text has.
bool eat(std::string_view& text, std::initializer_list<std::string_view> prefixes) {
  const auto* found = std::ranges::find_if(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
  if (found != prefixes.end()) text.remove_prefix(found->size());
  return found != prefixes.end();
}

std::optional<double> plain_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), std::to_address(text.end()), value);
  if (error != std::errc() || end != std::to_address(text.end()) || !std::isfinite(value)) return std::nullopt;
  return value;
}

// The first character of UTF-8 text, and its length in bytes.
std::pair<char32_t, size_t> first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<size_t>(std::countl_one(lead));
  if (size < 2 || size > 4 || size > text.size()) return {lead, 1};
  char32_t code = lead & (0x7FU >> size);
  for (size_t i = 1; i < size; ++i) code = code << 6U | (static_cast<unsigned char>(text[i]) & 0x3FU);
  return {code, size};
}

char32_t lower(char32_t code) {
  if (code == 0xA0 || code == 0x202F || code == 0x3000) return ' ';
  if (code >= 0xFF01 && code <= 0xFF5E) code -= 0xFEE0;  // full-width forms
  if (code >= 0x400 && code <= 0x40F) return code + 0x50;
  const bool capital = (code >= 'A' && code <= 'Z') || (code >= 0xC0 && code <= 0xDE && code != 0xD7) ||
                       (code >= 0x391 && code <= 0x3AB) || (code >= 0x410 && code <= 0x42F);
  return capital ? code + 0x20 : code;
}

// A small letter and the accent after it, as macOS stores them, as one letter of Latin-1. Or 0.
char32_t composed(char letter, char32_t accent) {
  constexpr std::string_view kLetters = "aaaaaa_ceeeeiiii_nooooo__uuuuy_y";  // from U+00E0
  constexpr std::string_view kAccents = "01238:_W01280128_301238__01281_8";  // '0' stands for U+0300
  if (accent < 0x300 || accent > 0x327) return 0;
  for (size_t i = 0; i < kLetters.size(); ++i) {
    if (kLetters[i] == letter && kAccents[i] == static_cast<char>('0' + accent - 0x300)) return 0xE0 + i;
  }
  return 0;
}

bool separates_words(char32_t code) {
  if (code < 0x80) return !is_digit(static_cast<char>(code)) && (code < 'a' || code > 'z');
  return code < 0xC0 || (code >= 0x2000 && code <= 0x206F) || (code >= 0x3000 && code <= 0x303F) ||
         (code >= 0xFE00 && code <= 0xFF0F);
}

bool stands_alone(char32_t code) { return (code >= 0x2E80 && code <= 0x9FFF) || code >= 0x1F000; }

}  // namespace

std::string_view trimmed(std::string_view cell) {
  while (eat(cell, {" ", "\t", "\u00A0"})) continue;
  while (cell.ends_with(' ') || cell.ends_with('\t') || cell.ends_with("\u00A0"))
    cell.remove_suffix(cell.ends_with("\u00A0") ? 2 : 1);
  return cell;
}

std::string folded(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = first_character(text.substr(at));
    char32_t small = lower(code);
    if (const char32_t both = out.empty() ? 0 : composed(out.back(), code); both != 0) {
      out.pop_back();
      small = both;
    }
    if (small < 0x80) {
      out += static_cast<char>(small);
    } else if (size == 2) {
      (out += static_cast<char>(0xC0U | small >> 6U)) += static_cast<char>(0x80U | (small & 0x3FU));
    } else {
      out += text.substr(at, size);
    }
    at += size;
  }
  return out;
}

bool is_blank(std::string_view cell) {
  constexpr std::array kBlanks{"?"sv, "na"sv, "n/a"sv, "n.a."sv, "nan"sv, "null"sv, "#n/a"sv, "<na>"sv, "\\n"sv};
  if (cell.empty()) return true;
  return cell.size() <= 4 && !is_digit(cell[0]) && std::ranges::find(kBlanks, folded(cell)) != kBlanks.end();
}

bool is_blank_number(std::string_view cell) {
  constexpr std::array kBlanks{"-"sv, "--"sv, "–"sv, "—"sv, "."sv, "None"sv, "none"sv, "NONE"sv};
  return is_blank(cell) || (!is_digit(cell[0]) && std::ranges::find(kBlanks, cell) != kBlanks.end());
}

std::optional<double> number_in(std::string_view cell, char decimal) {
  constexpr size_t kLongest = 400;
  if (cell.empty() || cell.size() > kLongest) return std::nullopt;
  if (decimal == '.') {
    if (const std::optional<double> value = plain_number(cell)) return value;
  }
  std::string plain = eat(cell, {"-", "−"}) ? "-" : "";
  if (plain.empty()) eat(cell, {"+"});
  const size_t first = digits_at(cell);
  if (first == 0 && !cell.starts_with(decimal)) return std::nullopt;
  const bool may_be_grouped = first >= 1 && first <= 3 && cell[0] != '0';
  plain += cell.substr(0, first);
  cell.remove_prefix(first);
  const std::string_view other = decimal == '.' ? "," : ".";
  while (may_be_grouped && eat(cell, {other, " ", "'", "’", "\u00A0", "\u202F"})) {
    if (digits_at(cell) != 3) return std::nullopt;
    plain += cell.substr(0, 3);
    cell.remove_prefix(3);
  }
  if (cell.find(other) != std::string_view::npos) return std::nullopt;
  plain += cell;
  std::ranges::replace(plain, decimal, '.');
  return plain_number(plain);
}

bool is_number(std::string_view cell) { return number_in(cell, '.') || number_in(cell, ','); }

std::string key_of(std::string_view cell, char decimal) {
  constexpr double kExactBelow = 1e15;  // Longer numbers are identifiers, which a double would confuse.
  cell = trimmed(cell);
  const std::optional<double> number = number_in(cell, decimal);
  if (number && std::abs(*number) < kExactBelow) return fmt::to_string(*number + 0.0);
  if (cell.size() > 1 && cell.ends_with('.')) cell.remove_suffix(1);
  return folded(cell);
}

bool comes_before(std::string_view a, std::string_view b) {
  const std::optional<double> x = plain_number(a);
  const std::optional<double> y = plain_number(b);
  if (x.has_value() != y.has_value()) return x.has_value();
  if (x != y) return x < y;
  while (!a.empty() && !b.empty()) {
    const size_t m = digits_at(a);
    const size_t n = digits_at(b);
    if (m > 0 && n > 0 && m != n) return m < n;
    const size_t size = m > 0 && n > 0 ? m : 1;
    if (a.substr(0, size) != b.substr(0, size)) return a.substr(0, size) < b.substr(0, size);
    a.remove_prefix(size);
    b.remove_prefix(size);
  }
  return a.size() < b.size();
}

void for_each_word(std::string_view text, const std::function<bool(std::string_view)>& visit) {
  const std::string small = folded(text);
  const std::string_view all = small;
  size_t start = 0;
  for (size_t at = 0; at < all.size();) {
    const auto [code, size] = first_character(all.substr(at));
    const bool separates = separates_words(code);
    if (separates || stands_alone(code)) {
      if (at > start && !visit(all.substr(start, at - start))) return;
      if (!separates && !visit(all.substr(at, size))) return;
      start = at + size;
    }
    at += size;
  }
  if (start < all.size()) visit(all.substr(start));
}

// FNV-1a, and then SplitMix64's finaliser so that every bit depends on every byte.
uint64_t hash_of(std::string_view key) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char c : key) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  hash = (hash ^ hash >> 30U) * 0xBF58476D1CE4E5B9;
  hash = (hash ^ hash >> 27U) * 0x94D049BB133111EB;
  return (hash ^ hash >> 31U) >> 12U;
}

}  // namespace medley
