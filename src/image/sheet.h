#pragma once

#include <string>
#include <vector>

#include "image/image.h"

namespace medley {

/// An RGB PNG file of equal tiles on white, in rows of `columns`, each at twice its size.
std::string png_sheet(const std::vector<Image>& tiles, int64_t columns);

}  // namespace medley
