#include "records/manifest.h"

#include "core/hash.h"
#include "core/versioned.h"

namespace medley {
namespace {

// Format 2 lets a party have no file.
constexpr int kFormat = 2;

}  // namespace

std::string Manifest::digest() const {
  Hasher hasher;
  for (const SavedState& state : parties) hasher.add(state.sha256);
  return hasher.finish();
}

std::string Manifest::text() const {
  Json entries = Json::array();
  for (const SavedState& state : parties) entries.push_back({{"file", state.file}, {"sha256", state.sha256}});
  return json_text({{"format", kFormat},
                    {"round", round},
                    {"metrics_bytes", metrics_bytes},
                    {"digest", digest()},
                    {"parties", entries}},
                   1);
}

Manifest parse_manifest(std::string_view text, std::string_view source) {
  Manifest manifest;
  parse_versioned(text, source, kFormat, [&](const Json& json) {
    manifest = {.round = json.at("round"), .metrics_bytes = json.at("metrics_bytes")};
    for (const Json& party : json.at("parties")) manifest.parties.push_back({party.at("file"), party.at("sha256")});
    const auto lies_elsewhere = [](const SavedState& state) { return state.file.find('/') != std::string::npos; };
    if (json.at("digest") != manifest.digest() || manifest.round < 0 || manifest.metrics_bytes < 0 ||
        manifest.parties.empty() || std::ranges::any_of(manifest.parties, lies_elsewhere)) {
      throw InputError("{} is damaged: its entries do not agree", source);
    }
  });
  return manifest;
}

}  // namespace medley
