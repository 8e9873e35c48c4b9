#include "data/row_file.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>

#include "data/cache.h"
#include "medley/errors.h"

namespace medley {
namespace {

// Never 0, which is what a part of the file holds that was not written.
uint64_t checksum_of(std::span<const float> values) {
  return 1 + uint64_t{crc32_z(0, reinterpret_cast<const Bytef*>(values.data()), values.size_bytes())};
}

[[noreturn]] void fail(int error) {
  throw RunError("cannot keep features in {}: {}. Set $MEDLEY_CACHE to a folder with room", cache_home().string(),
                 std::generic_category().message(error));
}

int open_in_cache(const std::string& name) {
  std::error_code error;
  std::filesystem::create_directories(cache_home(), error);
  if (error) fail(error.value());
  std::string path = cache_home() / (name.empty() ? "scratch-XXXXXX" : name);
  const int descriptor = name.empty() ? ::mkostemp(path.data(), O_CLOEXEC)
                                      : ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) fail(errno);
  if (name.empty()) ::unlink(path.c_str());
  return descriptor;
}

}  // namespace

RowFile::RowFile(const std::string& name, int64_t width)
    : row_bytes_(static_cast<int64_t>(sizeof(uint64_t) + width * sizeof(float))), descriptor_(open_in_cache(name)) {}

RowFile::~RowFile() { ::close(descriptor_); }

bool RowFile::read(int64_t row, std::span<float> values) const {
  uint64_t checksum = 0;
  const std::array parts{iovec{&checksum, sizeof checksum}, iovec{values.data(), values.size_bytes()}};
  return ::preadv(descriptor_, parts.data(), parts.size(), row * row_bytes_) == row_bytes_ &&
         checksum == checksum_of(values);
}

void RowFile::write(int64_t row, std::span<const float> values) const {
  uint64_t checksum = checksum_of(values);
  const std::array parts{iovec{&checksum, sizeof checksum},
                         iovec{const_cast<float*>(values.data()), values.size_bytes()}};
  const ssize_t written = ::pwritev(descriptor_, parts.data(), parts.size(), row * row_bytes_);
  if (written != row_bytes_) fail(written < 0 ? errno : ENOSPC);
}

}  // namespace medley
