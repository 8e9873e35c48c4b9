// The parts of a page. Text becomes markup only by being escaped, and a page runs no script and fetches nothing.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "report/table.h"

namespace medley::report {

/// Markup that is safe to put in a page. html() makes it.
struct Html {
  std::string markup;

  bool empty() const { return markup.empty(); }
  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
  friend Html operator+(Html first, const Html& second) { return first += second; }
};

std::string escaped(std::string_view text);
inline const std::string& escaped(const Html& part) { return part.markup; }
template <class Number>
  requires std::is_arithmetic_v<Number>
Number escaped(Number number) {
  return number;
}

/// Like fmt::format, with every argument escaped unless it is Html already.
template <class... Args>
Html html(fmt::format_string<decltype(escaped(std::declval<const Args&>()))...> pattern, const Args&... args) {
  return {fmt::format(pattern, escaped(args)...)};
}

/// A link to a file, by its path from the page's folder.
Html link_to(std::string_view path, std::string_view text);
Html as_html(const Table& table);

/// A figure with its title and, below it, how to read it. Nothing if there is no figure.
Html card(std::string_view title, const Html& figure, std::string_view caption = "");
/// Cards side by side, as far as the screen has room. Nothing if there are none.
Html side_by_side(const Html& cards);
/// Something that is shown on request.
Html folded(std::string_view title, const Html& body);

/// What a page opens with.
struct Verdict {
  enum class Tone : uint8_t { kNeutral, kGood, kBad };

  Tone tone = Tone::kNeutral;
  std::string headline;
  std::vector<std::string> reasons;  ///< A sentence or two each.
};

struct Section {
  std::string title;
  Html body;  ///< The section is left out if this is empty.
};

struct Page {
  std::string title;
  std::string subject;   ///< A line that says what was run.
  bool finished = true;  ///< If not, the page reloads itself.
  Verdict verdict;
  std::vector<Section> sections;

  std::string text() const;
};

}  // namespace medley::report
