#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>

#include "medley/errors.h"

namespace medley {

using Json = nlohmann::ordered_json;

/// A file was written by a later release, in a format that this one does not know.
class NewerFormat : public InputError {
 public:
  using InputError::InputError;
};

/// Reads a JSON file of ours, whose "format" must be at most `newest`, and hands it to `use`. A missing or mistyped
/// entry that `use` asks for becomes an InputError that names the file.
void read_versioned(const std::filesystem::path& path, int newest, const std::function<void(const Json&)>& use);

/// The same for text that is already in memory, and is called `source` in errors.
void parse_versioned(std::string_view text, std::string_view source, int newest,
                     const std::function<void(const Json&)>& use);

/// JSON as text. Bytes that are not UTF-8, as a file's name may have, are replaced.
std::string json_text(const Json& json, int indent = -1);

}  // namespace medley
