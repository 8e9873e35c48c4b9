#include "core/versioned.h"

#include "core/files.h"

namespace medley {

void read_versioned(const fs::path& path, int newest, const std::function<void(const Json&)>& use) {
  constexpr int64_t kMaxBytes = int64_t{256} << 20U;
  try {
    const Json json = Json::parse(read_file(path, kMaxBytes));
    if (const int format = json.at("format"); format > newest) {
      throw NewerFormat("{} has format {}, and this medley reads up to {}; use a later release", path.string(), format,
                        newest);
    }
    use(json);
  } catch (const Json::exception& error) {
    throw InputError("{} is damaged: {}", path.string(), error.what());
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace medley
