#pragma once

#include "report/html.h"

namespace medley::report {

/// A picture that is part of the page, from a PNG file's bytes.
Html embedded_png(std::string_view bytes, std::string_view description);

}  // namespace medley::report
