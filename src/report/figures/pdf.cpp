#include <hpdf.h>

#include <array>
#include <memory>

#include "core/text.h"
#include "medley/errors.h"
#include "report/figures/drawing.h"

namespace medley::report {
namespace {

HPDF_REAL real(double value) { return static_cast<HPDF_REAL>(value); }

// A page counts its height from the bottom.
struct Painter {
  HPDF_Doc document;
  HPDF_Page page;
  double height;

  void use(Drawing::Colour colour) const {
    const auto part = [&](unsigned shift) { return real(((colour >> shift) & 0xFFU) / 255.0); };
    HPDF_Page_SetRGBStroke(page, part(16), part(8), part(0));
    HPDF_Page_SetRGBFill(page, part(16), part(8), part(0));
  }

  void follow(const std::vector<Drawing::Place>& corners) const {
    HPDF_Page_MoveTo(page, real(corners.front().first), real(height - corners.front().second));
    for (const auto& [x, y] : corners) HPDF_Page_LineTo(page, real(x), real(height - y));
  }

  void operator()(const Drawing::Line& line) const {
    constexpr std::array<HPDF_REAL, 2> kDashes{5, 4};
    use(line.colour);
    HPDF_Page_SetLineWidth(page, real(line.width));
    if (line.dashed) HPDF_Page_SetDash(page, kDashes.data(), kDashes.size(), 0);
    follow(line.corners);
    HPDF_Page_Stroke(page);
  }

  void operator()(const Drawing::Area& area) const {
    HPDF_ExtGState state = HPDF_CreateExtGState(document);
    HPDF_ExtGState_SetAlphaFill(state, real(area.opacity));
    HPDF_Page_SetExtGState(page, state);
    use(area.colour);
    follow(area.corners);
    HPDF_Page_Fill(page);
  }

  void operator()(const Drawing::Dot& dot) const {
    use(dot.colour);
    HPDF_Page_Circle(page, real(dot.centre.first), real(height - dot.centre.second), real(Drawing::kDotRadius));
    HPDF_Page_Fill(page);
  }

  void operator()(const Drawing::Text& text) const {
    const std::string letters = in_windows_1252(text.text);
    const HPDF_REAL sine = text.upwards ? 1 : 0;
    use(Drawing::kTextColour);
    HPDF_Page_BeginText(page);
    HPDF_Page_SetTextMatrix(page, 1 - sine, sine, -sine, 1 - sine, real(text.place.first),
                            real(height - text.place.second));
    HPDF_Page_MoveTextPos(page, -HPDF_Page_TextWidth(page, letters.c_str()) * static_cast<HPDF_REAL>(text.anchor) / 2,
                          0);
    HPDF_Page_ShowText(page, letters.c_str());
    HPDF_Page_EndText(page);
  }
};

}  // namespace

std::string as_pdf(const Drawing& drawing) {
  const std::unique_ptr<std::remove_pointer_t<HPDF_Doc>, void (*)(HPDF_Doc)> owner(HPDF_New(nullptr, nullptr),
                                                                                   HPDF_Free);
  const Painter painter{owner.get(), HPDF_AddPage(owner.get()), drawing.height};
  HPDF_Page_SetWidth(painter.page, real(drawing.width));
  HPDF_Page_SetHeight(painter.page, real(drawing.height));
  HPDF_Page_SetLineJoin(painter.page, HPDF_ROUND_JOIN);
  HPDF_Page_SetFontAndSize(painter.page, HPDF_GetFont(owner.get(), "Helvetica", "WinAnsiEncoding"),
                           real(Drawing::kTextSize));
  for (const auto& mark : drawing.marks) {
    HPDF_Page_GSave(painter.page);
    std::visit(painter, mark);
    HPDF_Page_GRestore(painter.page);
  }
  if (HPDF_GetError(owner.get()) != HPDF_OK || HPDF_SaveToStream(owner.get()) != HPDF_OK)
    throw RunError("cannot draw {} as a PDF: libharu's error {:#x}", drawing.title, HPDF_GetError(owner.get()));
  HPDF_UINT32 size = HPDF_GetStreamSize(owner.get());
  std::string file(size, 0);
  HPDF_ReadFromStream(owner.get(), reinterpret_cast<HPDF_BYTE*>(file.data()), &size);
  return file;
}

}  // namespace medley::report
