#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace medley {

/// The decompressed bytes of one file, read from front to back.
struct StoredFile {
  std::string name;   ///< The file's own name in lower case, without folders or a compression suffix.
  std::string where;  ///< How errors name it.
  /// Up to `most` more bytes; fewer only at the end. Memory grows with what arrives, not with `most`.
  std::function<std::string(int64_t most)> read;
  std::string path;  ///< Within an archive: its name as stored, with folders.
  int64_t size = 0;  ///< Within an archive: the size that it claims.
};

/// Whether the name is that of a tar or zip archive.
bool is_archive(const std::filesystem::path& file);

/// What StoredFile::name would be for this file.
std::string plain_name(const std::filesystem::path& file);

/// Whether a gzip file is read to its end, where its checksum is, once the visitor has had enough.
enum class Checksum : uint8_t { kVerified, kSkipped };

/// Visits each file of a tar or zip archive, or else the file itself. gzip, bzip2, xz and zstd are undone on the way.
/// A missing, damaged or cut-off file is an InputError.
void for_each_member(const std::filesystem::path& file, const std::function<void(const StoredFile&)>& visit,
                     Checksum checksum = Checksum::kVerified);

}  // namespace medley
