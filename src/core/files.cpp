#include "core/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <functional>
#include <memory>
#include <system_error>
#include <utility>
#include <vector>

#include "core/text.h"
#include "medley/errors.h"

namespace medley {
namespace {

std::string reason() { return std::generic_category().message(errno); }

void read_in_blocks(const fs::path& path, const std::function<void(std::string_view)>& take) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw InputError("cannot read {}: {}", path.string(), reason());
  std::vector<char> block(size_t{1} << 16U);
  while (std::feof(file.get()) == 0) {
    const size_t size = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) throw InputError("cannot read {}: {}", path.string(), reason());
    take({block.data(), size});
  }
}

}  // namespace

OutputFile::OutputFile(fs::path path, Mode mode)
    : path_(std::move(path)),
      descriptor_(
          ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | (mode == Mode::kAppend ? O_APPEND : O_TRUNC), 0666)) {
  if (descriptor_ < 0) throw RunError("cannot write {}: {}", path_.string(), reason());
}

OutputFile::~OutputFile() { ::close(descriptor_); }

void OutputFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw RunError("cannot write {}: {}", path_.string(), reason());
    bytes = bytes.subspan(written);
  }
}

bool OutputFile::try_lock() {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw RunError("cannot lock {}: {}", path_.string(), reason());
}

fs::path partial_name(const fs::path& path) { return fs::path(path) += kPartialSuffix; }

void sync_to_disk(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const std::string failure = descriptor >= 0 && ::fsync(descriptor) == 0 ? "" : reason();
  if (descriptor >= 0) ::close(descriptor);
  if (!failure.empty()) throw RunError("cannot write {}: {}", path.string(), failure);
}

void write_atomically(const fs::path& path, std::string_view contents) {
  const fs::path partial = partial_name(path);
  OutputFile(partial, OutputFile::Mode::kReplace).write(contents);
  sync_to_disk(partial);
  fs::rename(partial, path);
  sync_to_disk(fs::absolute(path).parent_path());
}

std::string read_file(const fs::path& path, int64_t limit) {
  std::string contents;
  const auto hold_to_limit = [&](uintmax_t size) {
    if (std::cmp_greater(size, limit))
      throw InputError("{} is larger than the limit of {}", path.string(), human_bytes(limit));
  };
  std::error_code unknown;
  if (const uintmax_t size = fs::file_size(path, unknown); !unknown) {
    hold_to_limit(size);
    contents.reserve(size);
  }
  read_in_blocks(path, [&](std::string_view block) { hold_to_limit((contents += block).size()); });
  return contents;
}

std::string hash_file(const fs::path& path, Hasher::Kind kind) {
  Hasher hasher(kind);
  read_in_blocks(path, [&](std::string_view block) { hasher.add(block); });
  return hasher.finish();
}

}  // namespace medley
