// The files under a folder, and what their paths say of them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "core/options.h"

namespace medley {

inline constexpr int kMaxFolderDepth = 8;

enum class Side : uint8_t { kTrain, kValidation, kTest };

struct Entry {
  std::filesystem::path path;
  Names folders;  ///< Those between the root and the file.
  Side side = Side::kTrain;
  std::string client;  ///< Empty unless the paths tell several apart.
};

/// Whether a name in lower case is one that archivers and file managers leave beside data.
bool is_litter(const std::string& name);

/// Every file under a folder but litter, in an order that depends on the names alone. A file lists itself.
std::vector<Entry> list_files(const std::filesystem::path& root);

/// Takes a word such as "train", "val" or "test" out of a name, and sets `side` by it: "x_train" becomes "x".
std::string without_side(std::string_view name, Side& side);

/// Sets each entry's side from folders called train, val or test, which it removes, and sorts by side. Without one
/// called train, such names mean nothing special.
void take_sides_from_folders(std::vector<Entry>& entries);

/// Removes the first folders that all entries share, while every entry has more than `keep`.
void drop_common_folders(std::vector<Entry>& entries, size_t keep);

/// Sets the sides and clients of files that hold many samples each, and sorts by side. A client is a folder, or else a
/// file. With `by_file` false, the files of one folder are always one client.
void name_clients(std::vector<Entry>& entries, bool by_file);

}  // namespace medley
