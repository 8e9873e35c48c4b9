// A graph as versioned JSON, which docs/models.md describes. The text may come from anywhere: whatever is wrong with
// it is an InputError that names `source` and the layer.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/versioned.h"
#include "medley/graph.h"

namespace medley {

inline constexpr int kGraphFormat = 2;
inline constexpr int64_t kMaxGraphBytes = int64_t{4} << 20U;
inline constexpr int64_t kMaxLayers = 10'000;

/// Every setting of every layer is spelt out. Equal graphs give equal JSON, in the oldest format that holds them.
Json graph_to_json(const Graph& graph);
Graph graph_from_json(const Json& json, const std::string& source);

/// These refuse text that is too long or too deeply nested before they build anything from it.
Json parse_graph_json(std::string_view text, const std::string& source);
Graph parse_graph(std::string_view text, const std::string& source);
Graph read_graph(const std::filesystem::path& path);

/// Throws unless a file's "format" is one that this release reads.
void check_graph_format(const Json& format, const std::string& source);

}  // namespace medley
