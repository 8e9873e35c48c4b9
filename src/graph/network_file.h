#pragma once

#include <filesystem>
#include <optional>

#include "graph/zoo.h"

namespace medley {

/// An architecture, with the files that it comes from if it is the user's own.
struct Blueprint {
  Architecture architecture;
  std::optional<std::filesystem::path> file;
  std::optional<std::filesystem::path> weights;  ///< Those that the file names.
};

/// Whether an entry of model.list, or model.group, is a path.
bool names_network_file(std::string_view entry);

/// Reads layers from a TOML file, or a graph from a JSON file, less its mapping and head. Errors, here and when the
/// architecture adds its layers, are InputErrors that name the file, the line and the layer.
Blueprint read_network_file(const std::filesystem::path& path);

}  // namespace medley
