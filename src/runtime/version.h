#pragma once

#include <string_view>

namespace medley {

/// This release's number, such as "0.1.0".
std::string_view version();

}  // namespace medley
