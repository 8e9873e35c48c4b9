#include <array>

#include "report/figures/drawing.h"

namespace medley::report {
namespace {

std::string path_through(const std::vector<Drawing::Place>& corners) {
  std::string path = "M";
  for (const auto& [x, y] : corners) path += fmt::format("{:.1f} {:.1f} ", x, y);
  return path;
}

struct Element {
  Html operator()(const Drawing::Line& line) const {
    return html(R"(<path d="{}" fill="none" stroke="#{:06x}" stroke-width="{}" stroke-dasharray="{}"/>)",
                path_through(line.corners), line.colour, line.width, line.dashed ? "5 4" : "none");
  }
  Html operator()(const Drawing::Area& area) const {
    return html(R"(<path d="{}Z" fill="#{:06x}" fill-opacity="{}"/>)", path_through(area.corners), area.colour,
                area.opacity);
  }
  Html operator()(const Drawing::Dot& dot) const {
    return html(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="#{:06x}"/>)", dot.centre.first, dot.centre.second,
                Drawing::kDotRadius, dot.colour);
  }
  Html operator()(const Drawing::Text& text) const {
    constexpr std::array kAnchors{"start", "middle", "end"};
    const auto& [x, y] = text.place;
    const Html element = html(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", text.upwards ? -y : x,
                              text.upwards ? x : y, kAnchors[static_cast<size_t>(text.anchor)], text.text);
    return text.upwards ? html(R"svg(<g transform="rotate(-90)">{}</g>)svg", element) : element;
  }
};

}  // namespace

Html as_svg(const Drawing& drawing) {
  Html body;
  for (const auto& mark : drawing.marks) body += std::visit(Element{}, mark);
  return html(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="exhibit" role="img" width="{0:.0f}" height="{1:.0f}" )"
      R"(viewBox="0 0 {0:.0f} {1:.0f}" font-family="Helvetica, Arial, sans-serif" font-size="{2}" fill="#{3:06x}">)"
      R"(<title>{4}</title><rect width="100%" height="100%" fill="#fff"/>{5}</svg>)",
      drawing.width, drawing.height, Drawing::kTextSize, Drawing::kTextColour, drawing.title, body);
}

}  // namespace medley::report
