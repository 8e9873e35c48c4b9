#include "report/table_formats.h"

#include <fmt/format.h>

#include <charconv>
#include <span>
#include <string_view>
#include <utility>

namespace medley::report {
namespace {

using Replacement = std::pair<std::string_view, std::string_view>;

std::string replaced(std::string_view text, std::span<const Replacement> replacements) {
  std::string out;
  while (!text.empty()) {
    Replacement step{text.substr(0, 1), text.substr(0, 1)};
    for (const Replacement& replacement : replacements) {
      if (text.starts_with(replacement.first)) step = replacement;
    }
    out += step.second;
    text.remove_prefix(step.first.size());
  }
  return out;
}

bool is_number(std::string_view text) {
  double value = 0;
  return text.find_first_of("in") == std::string_view::npos &&  // "-inf" and "-nan" are formulas to a spreadsheet.
         std::from_chars(text.begin(), text.end(), value).ptr == text.end();
}

std::string csv_cell(std::string text) {
  const size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos &&
      !is_number(text)) {
    text.insert(0, "'");
  }
  // In some locales a spreadsheet splits at semicolons.
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  constexpr Replacement kQuote[]{{"\"", "\"\""}};
  return '"' + replaced(text, kQuote) + '"';
}

std::string latex_text(const std::string& text) {
  // [ and * would be read as arguments of the \\ before them, and hyphens and quotes would join into ligatures.
  constexpr Replacement kSpecial[]{{"\\", "\\textbackslash{}"},
                                   {"~", "\\textasciitilde{}"},
                                   {"^", "\\textasciicircum{}"},
                                   {"<", "\\textless{}"},
                                   {">", "\\textgreater{}"},
                                   {"|", "\\textbar{}"},
                                   {"`", "\\textasciigrave{}"},
                                   {"&", "\\&"},
                                   {"%", "\\%"},
                                   {"$", "\\$"},
                                   {"#", "\\#"},
                                   {"_", "\\_"},
                                   {"{", "\\{"},
                                   {"}", "\\}"},
                                   {"[", "{[}"},
                                   {"*", "{*}"},
                                   {"--", "-{}-{}"},
                                   {"±", "$\\pm$"}};
  return replaced(text, kSpecial);
}

// Each row as `open`, its cells with `between` them, and `close`.
template <class Cell>
std::vector<std::string> lines_of(const Table& table, const char* open, const char* between, const char* close,
                                  const Cell& cell) {
  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : table.rows()) {
    std::string line = open;
    for (size_t i = 0; i < row.size(); ++i) {
      if (i > 0) line += between;
      line += cell(row[i], table.numeric(i) && !lines.empty(), table.bold(lines.size(), i));
    }
    lines.push_back(line + close);
  }
  return lines;
}

std::string joined(std::span<const std::string> lines) {
  std::string text;
  for (const std::string& line : lines) text += line;
  return text;
}

}  // namespace

std::string as_csv(const Table& table) {
  return joined(lines_of(table, "", ",", "\n", [](const std::string& text, bool, bool) { return csv_cell(text); }));
}

std::string markdown_text(const std::string& text) {
  std::string out;
  for (const char c : text) {
    if (std::string_view("\\`*_[]<>|~&$!#:@").find(c) != std::string_view::npos) out += '\\';
    out += c;
  }
  return out;
}

std::string as_markdown(const Table& table) {
  std::vector lines = lines_of(table, "| ", " | ", " |\n", [](const std::string& text, bool, bool bold) {
    return fmt::format("{0}{1}{0}", bold ? "**" : "", markdown_text(text));
  });
  for (size_t i = 0; i < table.rows().front().size(); ++i) lines.front() += table.numeric(i) ? "|--:" : "|---";
  lines.front() += "|\n";
  return joined(lines);
}

std::string as_latex(const Table& table) {
  std::vector lines = lines_of(table, "", " & ", " \\\\\n", [](const std::string& text, bool numeric, bool bold) {
    const std::string cell =
        numeric && text.size() > 1 && text.starts_with('-') ? "$-$" + latex_text(text.substr(1)) : latex_text(text);
    return bold ? "\\textbf{" + cell + '}' : cell;
  });
  lines.front() += "\\midrule\n";
  std::string columns;
  for (size_t i = 0; i < table.rows().front().size(); ++i) columns += table.numeric(i) ? 'r' : 'l';
  return "\\begin{tabular}{" + columns + "}\n\\toprule\n" + joined(lines) + "\\bottomrule\n\\end{tabular}\n";
}

std::string as_latex(const Table& table, const std::string& caption) {
  return "\\begin{table}\n\\centering\n\\caption{" + latex_text(caption) + "}\n\\smallskip\n" + as_latex(table) +
         "\\end{table}\n";
}

}  // namespace medley::report
