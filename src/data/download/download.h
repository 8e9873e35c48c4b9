#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "data/download/catalogue.h"

namespace medley {

/// Told how far a file has come. `total` is 0 when the server does not say.
using DownloadProgress = std::function<void(const std::string& file, int64_t done, int64_t total)>;

/// Brings into `folder` the files of `data` that it lacks. A file gets its name only once its checksum is right, so a
/// failure, which is a RunError, leaves nothing that could be mistaken for data.
void download(const KnownData& data, const std::filesystem::path& folder, const DownloadProgress& progress);

/// A safetensors file of a repository on the Hugging Face hub, or on $HF_ENDPOINT, from the cache under data_home() if
/// it is there. It enters the cache only once it has been read whole. $HF_TOKEN is sent if it is set. A failure that
/// may pass is a RunError, and any other an InputError.
std::filesystem::path hub_weights(const std::string& repository, const std::string& file);
/// The same for a JSON file.
std::filesystem::path hub_json(const std::string& repository, const std::string& file);

}  // namespace medley
