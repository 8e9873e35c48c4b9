// Tables for spreadsheets, Markdown and LaTeX. Whatever a cell holds, its reader takes it as text and never as markup
// or a formula.
#pragma once

#include <string>

#include "report/table.h"

namespace medley::report {

/// RFC 4180, with LF line ends. Text that a spreadsheet would evaluate gets an apostrophe in front.
std::string as_csv(const Table& table);

/// A pipe table, as GitHub reads it.
std::string as_markdown(const Table& table);
std::string markdown_text(const std::string& text);

/// A `tabular` with the rules of the booktabs package.
std::string as_latex(const Table& table);
/// The same within a `table`.
std::string as_latex(const Table& table, const std::string& caption);

}  // namespace medley::report
