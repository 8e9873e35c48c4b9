#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

namespace medley {

/// Throws InputError, naming `source` and the line, with a hint at the usual slips.
toml::table parse_toml(std::string_view text, const std::string& source);

}  // namespace medley
