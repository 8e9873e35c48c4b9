// The files under a folder, and which of them are data.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/reading.h"

namespace medley {

inline constexpr int kMaxFolderDepth = 8;

struct Entry {
  std::filesystem::path path;
  Names folders;  ///< Those between the root and the file.
  Side side = Side::kTrain;
  std::string client;     ///< Empty unless the paths tell several apart.
  bool doubtful = false;  ///< Its name is that of a note, so it is data only if it has the columns of the others.
};

/// In the order in which ties are settled.
enum class Format : uint8_t {
  kArray,
  kTable,
  kImage,
  kPlainText,
  kArchive,
  kApplicationFile,
  kDicom,
  kOther,
  kDocument
};

/// The files that are to be read, all of one format, and what there is to say of the rest.
struct Listing {
  Format format = Format::kOther;
  std::vector<Entry> files;
  Names warnings;
  Names notes;
  std::vector<Entry> images;  ///< Beside tables, which may name them.
};

/// Whether a name in lower case is one that archivers and file managers leave beside data.
bool is_litter(const std::string& name);

/// Every file under a folder but litter, in an order that depends on the names alone. A file lists itself.
std::vector<Entry> list_files(const std::filesystem::path& root);

/// Those that `data.files` and `data.exclude` allow, and that have the commonest format of data.
Listing choose_files(const std::filesystem::path& root, const Reading& reading);

}  // namespace medley
