#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "core/hash.h"

namespace medley {

namespace fs = std::filesystem;

/// The ending of a file that is still being written. Such a file is never read, and may be deleted.
inline constexpr std::string_view kPartialSuffix = ".partial";

/// A file open for writing. Every failure is a RunError that names the file and the system's reason.
class OutputFile {
 public:
  enum class Mode : uint8_t { kReplace, kAppend };

  OutputFile(fs::path path, Mode mode);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Takes an exclusive lock that lasts until the file is closed or the process dies. False if another holds it.
  bool try_lock();

 private:
  fs::path path_;
  int descriptor_;
};

/// `path` with kPartialSuffix.
fs::path partial_name(const fs::path& path);

/// Returns once a file's contents, or a folder's list of names, are on the disk.
void sync_to_disk(const fs::path& path);

/// Replaces `path` so that a crash leaves either the old contents or the new: write, sync, rename.
void write_atomically(const fs::path& path, std::string_view contents);

/// A whole file. Throws InputError if it cannot be read or is longer than `limit` bytes.
std::string read_file(const fs::path& path, int64_t limit);

std::string hash_file(const fs::path& path, Hasher::Kind kind = Hasher::Kind::kSha256);

}  // namespace medley
