// A picture of lines, areas, dots and text, in points from its top left corner, as an SVG or a PDF file.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "report/html.h"

namespace medley::report {

struct Drawing {
  using Place = std::pair<double, double>;
  using Colour = uint32_t;  ///< 0xRRGGBB

  struct Line {
    std::vector<Place> corners;
    Colour colour = 0;
    double width = 1;
    bool dashed = false;
  };
  struct Area {
    std::vector<Place> corners;
    Colour colour = 0;
    double opacity = 1;
  };
  struct Dot {
    Place centre;
    Colour colour = 0;
  };
  struct Text {
    enum class Anchor : uint8_t { kStart, kMiddle, kEnd };

    Place place;  ///< On its baseline.
    Anchor anchor = Anchor::kStart;
    std::string text;
    bool upwards = false;
  };

  static constexpr double kDotRadius = 3.5;
  static constexpr double kTextSize = 12;
  static constexpr Colour kTextColour = 0x222222;

  double width = 0;
  double height = 0;
  std::string title;
  std::vector<std::variant<Line, Area, Dot, Text>> marks;  ///< From the back to the front.
};

Html as_svg(const Drawing& drawing);
/// Its text is in Helvetica, so a letter outside Windows-1252 becomes a question mark.
std::string as_pdf(const Drawing& drawing);

}  // namespace medley::report
