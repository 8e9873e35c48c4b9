#include "core/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/ustring.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>

#include "medley/errors.h"

namespace medley {
namespace {

// Two neighbours that have changed places count as one slip, not two.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> before(b.size() + 1);
  std::vector<size_t> last(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    before.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], before[j - 2] + 1);
    }
  }
  return row.back();
}

const char* encoding_of(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const char* first = bytes.data();
  const auto size = static_cast<int32_t>(bytes.size());
  if (const char* marked = ucnv_detectUnicodeSignature(first, size, nullptr, &status)) return marked;
  u_strFromUTF8(nullptr, 0, nullptr, first, size, &status);
  return status == U_INVALID_CHAR_FOUND ? "windows-1252" : "UTF-8";
}

std::string to_utf8(std::string_view bytes) {
  constexpr std::string_view kMark = "\uFEFF";
  constexpr size_t kMostBytes = std::numeric_limits<int32_t>::max();
  while (bytes.starts_with(kMark)) bytes.remove_prefix(kMark.size());
  if (bytes.empty()) return "";
  std::string text(std::min(bytes.size(), kMostBytes), '\0');
  const char* encoding = encoding_of(bytes.substr(0, kMostBytes));
  UErrorCode status = U_BUFFER_OVERFLOW_ERROR;
  while (status == U_BUFFER_OVERFLOW_ERROR && bytes.size() <= kMostBytes) {  // The first pass may only find the size.
    status = U_ZERO_ERROR;
    const int32_t size = ucnv_convert("UTF-8", encoding, text.data(), static_cast<int32_t>(text.size()), bytes.data(),
                                      static_cast<int32_t>(bytes.size()), &status);
    if (size < 0) break;
    text.resize(size);
  }
  if (U_FAILURE(status) != 0) throw InputError("the text cannot be read as {}: {}", encoding, u_errorName(status));
  if (text.starts_with(kMark)) text.erase(0, kMark.size());
  return text;
}

bool steers(UChar32 code) {
  const auto category = static_cast<UCharCategory>(u_charType(code));
  return (category == U_CONTROL_CHAR && code != '\n') || category == U_LINE_SEPARATOR ||
         category == U_PARAGRAPH_SEPARATOR || u_hasBinaryProperty(code, UCHAR_BIDI_CONTROL) != 0;
}

// The start of the character in which this byte lies.
size_t start_of_character(std::string_view text, size_t at) {
  while (at > 0 && U8_IS_TRAIL(text[at])) --at;
  return at;
}

}  // namespace

std::string nearest(std::string_view word, const std::vector<std::string>& choices) {
  constexpr size_t kLongestName = 100;
  const std::string wanted = lower_case(word.substr(0, kLongestName));
  const auto best = std::ranges::min_element(
      choices, {}, [&](const std::string& choice) { return edit_distance(wanted, lower_case(choice)); });
  return best == choices.end() ? std::string() : *best;
}

std::string suggest(std::string_view word, const std::vector<std::string>& choices) {
  return fmt::format("did you mean \"{}\"? The choices are {}", nearest(word, choices), fmt::join(choices, ", "));
}

std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& c : out) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return out;
}

Character first_character(std::string_view text) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  Character first;
  U8_NEXT(bytes, first.bytes, text.size(), first.code);  // NOLINT(bugprone-inc-dec-in-conditions)
  return first;
}

std::string printable(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (code >= 0 && !steers(code)) {
      out += text.substr(0, bytes);
    } else if (code >= 0x80) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      for (const char c : text.substr(0, bytes)) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
    text.remove_prefix(bytes);
  }
  return out;
}

std::string abridged(std::string_view message) {
  constexpr size_t kLongestLine = 1500;
  constexpr size_t kKeptAtEachEnd = 300;
  std::vector<std::string> lines;
  for (const auto range : std::views::split(message, '\n')) {
    const std::string_view line(range.begin(), range.end());
    if (line.size() <= kLongestLine) {
      lines.emplace_back(line);
    } else {
      lines.push_back(fmt::format("{} […] {}", line.substr(0, start_of_character(line, kKeptAtEachEnd)),
                                  line.substr(start_of_character(line, line.size() - kKeptAtEachEnd))));
    }
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

std::string first_few(const std::vector<std::string>& names, size_t most) {
  const size_t shown = std::min(most, names.size());
  return fmt::format("{}{}", fmt::join(std::span(names).first(shown), ", "),
                     shown < names.size() ? fmt::format(" and {} more", fmt::group_digits(names.size() - shown)) : "");
}

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:=,+@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string out = "'";
  for (const char c : text) out += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return out + "'";
}

std::string in_windows_1252(std::string_view text) {
  constexpr char kSubstitute = 0x1A;
  std::string letters(text.size(), 0);
  UErrorCode status = U_ZERO_ERROR;
  letters.resize(ucnv_convert("windows-1252", "UTF-8", letters.data(), static_cast<int32_t>(letters.size()),
                              text.data(), static_cast<int32_t>(text.size()), &status));
  std::ranges::replace(letters, kSubstitute, '?');
  return letters;
}

std::string decode_text(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  size_t size = 0;
  char previous = 0;
  for (const char c : text) {
    if (c != '\n' || previous != '\r') text[size++] = c == '\r' ? '\n' : c;
    previous = c;
  }
  text.resize(size);
  return text;
}

std::string with_commas(int64_t number) { return fmt::format("{}", fmt::group_digits(number)); }

std::string human_bytes(int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

std::string human_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace medley
