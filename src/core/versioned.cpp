#include "core/versioned.h"

#include "core/files.h"

namespace medley {
namespace {

int64_t nesting_of(std::string_view json) {
  int64_t depth = 0;
  int64_t deepest = 0;
  bool quoted = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '[' || c == '{')) deepest = std::max(deepest, ++depth);
    if (!quoted && (c == ']' || c == '}')) --depth;
  }
  return deepest;
}

}  // namespace

void read_versioned(const fs::path& path, int newest, const std::function<void(const Json&)>& use) {
  constexpr int64_t kMaxBytes = int64_t{256} << 20U;
  parse_versioned(read_file(path, kMaxBytes), path.string(), newest, use);
}

void parse_versioned(std::string_view text, std::string_view source, int newest,
                     const std::function<void(const Json&)>& use) {
  constexpr int kMaxDepth = 32;  // Copying and printing JSON recurse.
  if (nesting_of(text) > kMaxDepth)
    throw InputError("{} is damaged: it is nested more than {} deep", source, kMaxDepth);
  try {
    const Json json = Json::parse(text);
    if (const int format = json.at("format"); format > newest) {
      throw NewerFormat("{} has format {}, and this medley reads up to {}; use a later release", source, format,
                        newest);
    }
    use(json);
  } catch (const Json::exception& error) {
    throw InputError("{} is damaged: {}", source, error.what());
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace medley
