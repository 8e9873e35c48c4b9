#include "report/html.h"

#include <fmt/chrono.h>

#include <array>
#include <cctype>
#include <chrono>

#include "core/text.h"
#include "report/style.h"

namespace medley::report {
namespace {

constexpr int kReloadSeconds = 10;

Html verdict_of(const Page& page) {
  constexpr std::array kTones{"neutral", "good", "bad"};
  Html reasons;
  for (const std::string& reason : page.verdict.reasons) reasons += html("<li>{}</li>", reason);
  return html(R"(<header class="{}"><p class="subject"><b>medley</b> {}</p><h1>{}</h1><ul>{}</ul></header>)",
              kTones.at(static_cast<size_t>(page.verdict.tone)), page.subject, page.verdict.headline, reasons);
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string out;
  for (const char c : printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      out += c;
    } else {
      out += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return out;
}

Html link_to(std::string_view path, std::string_view text) {
  std::string address;
  for (const char c : path) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = std::isalnum(byte) != 0 || std::string_view("/.-_=").find(c) != std::string_view::npos;
    address += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return html(R"(<a href="./{}">{}</a>)", address, text);
}

Html as_html(const Table& table) {
  Html rows;
  for (size_t row = 0; row < table.rows().size(); ++row) {
    Html cells;
    for (size_t i = 0; i < table.rows()[row].size(); ++i) {
      const std::string& text = table.rows()[row][i];
      cells += html("<{0}{1}>{2}</{0}>", row == 0 ? "th" : "td", table.numeric(i) ? html(" class=n") : Html(),
                    table.bold(row, i) ? html("<b>{}</b>", text) : html("{}", text));
    }
    rows += html("<tr>{}</tr>\n", cells);
  }
  return html(R"(<div class="scroll"><table>{}</table></div>)", rows);
}

Html card(std::string_view title, const Html& figure, std::string_view caption) {
  if (figure.empty()) return {};
  return html("<figure><h3>{}</h3>{}{}</figure>\n", title, figure,
              caption.empty() ? Html() : html("<figcaption>{}</figcaption>", caption));
}

Html side_by_side(const Html& cards) { return cards.empty() ? cards : html(R"(<div class="cards">{}</div>)", cards); }

Html folded(std::string_view title, const Html& body) {
  return body.empty() ? body : html("<details><summary>{}</summary>{}</details>\n", title, body);
}

std::string Page::text() const {
  Html contents;
  Html body;
  int number = 0;
  for (const Section& section : sections) {
    if (section.body.empty()) continue;
    contents += html(R"(<a href="#s{}">{}</a>)", ++number, section.title);
    body += html("<section id=\"s{}\"><h2>{}</h2>\n{}</section>\n", number, section.title, section.body);
  }
  const std::string written =
      fmt::format("{:%F %T} UTC", std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()));
  return html(
             R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">{}
<title>{}</title><style>{}</style></head>
<body>{}{}
<nav>{}</nav><main>
{}</main><footer>Written by medley at {}.</footer></body></html>
)",
             finished ? Html() : html(R"(<meta http-equiv="refresh" content="{}">)", kReloadSeconds), title,
             Html{kStyle},
             finished ? Html() : html(R"(<p class="live">Unfinished as of {}. This page reloads itself.</p>)", written),
             verdict_of(*this), contents, body, written)
      .markup;
}

}  // namespace medley::report
