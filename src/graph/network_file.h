#pragma once

#include <filesystem>
#include <optional>

#include "core/versioned.h"
#include "graph/zoo.h"
#include "medley/config.h"

namespace medley {

/// The images that a network was trained on: (pixel / 255 − mean) / deviation, by channel.
struct ExpectedImages {
  Shape shape;
  Numbers mean;
  Numbers deviation;
};

/// From the entries of a JSON file. Throws InputError unless they fit each other.
ExpectedImages expected_images_from(const Json& shape, const Json& mean, const Json& deviation);

/// An architecture, with the files that it comes from if it is the user's own.
struct Blueprint {
  Architecture architecture;
  std::optional<std::filesystem::path> file;
  std::optional<std::filesystem::path> weights;  ///< Those that the file names.
  std::optional<std::filesystem::path> initial;  ///< First values that no distribution gives, for some tensors.
  std::optional<Shape> input;                    ///< If the file takes only samples of one shape.
  std::optional<ExpectedImages> images;
  bool traced = false;  ///< Whether it has a traced layer.
};

/// Whether an entry of model.list, or model.group, is a path.
bool names_network_file(std::string_view entry);

/// Reads layers from a TOML file, or a graph from a JSON file, less its mapping and head. Errors, here and when the
/// architecture adds its layers, are InputErrors that name the file, the line and the layer.
Blueprint read_network_file(const std::filesystem::path& path);

}  // namespace medley
