// What nearly every file needs, for the build to compile once. No file includes it.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "core/versioned.h"
#include "medley/array.h"
#include "medley/config.h"
#include "medley/errors.h"

namespace medley {

/// It is never called. The templates that it uses are slow to instantiate, and this has that done only here.
inline std::string instantiate_common_templates(const std::string& text, const Names& names, const Shape& shape) {
  Json json{{"text", text}, {"names", names}, {"shape", shape}, {"number", 1.0}, {"whole", int64_t{1}}, {"flag", true}};
  json["parsed"] = Json::parse(text);
  json.push_back(json.value("text", ""));
  json.update(json);
  const bool same = json == json.at("names") || json < 1 || json > int64_t{1} || json == "";
  const std::set<std::string> distinct(names.begin(), names.end());
  const std::map<std::string, Value> values{{text, json.get<Numbers>()}, {text, json.get<Names>()}};
  return fmt::format("{} {} {} {:.1f} {} {} {}", json.dump(), json.get<int64_t>(), json.get<int>(), json.get<double>(),
                     fmt::join(json.get<Shape>(), ""), fmt::join(names, ""), same && distinct.size() == values.size());
}

}  // namespace medley
