// Files for tests to read, and ways to check errors.
#pragma once

#include <gmock/gmock.h>

#include <map>
#include <string>
#include <vector>

#include "core/files.h"
#include "core/versioned.h"
#include "medley/errors.h"

/// Sets `name` to a path under ../shared/data, or skips the test if that is absent.
#define SHARED_DATA_OR_SKIP(name, relative)                                       \
  const auto name = ::medley::test::source_dir() / "../shared/data" / (relative); \
  if (!std::filesystem::exists(name)) GTEST_SKIP() << "needs ../shared/data/" << (relative)

namespace medley::test {

fs::path source_dir();
fs::path bin_dir();
/// Whether this is `./dev test --full`.
bool full_tests();

/// A new folder that is deleted afterwards.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }
  /// Writes a file, with the folders above it, and returns its path.
  fs::path write(const fs::path& name, const std::string& contents) const;

 private:
  fs::path path_;
};

std::string read(const fs::path& path);
std::vector<Json> read_json_lines(const fs::path& path);

/// An IDX file of unsigned bytes.
std::string idx(const std::vector<uint32_t>& shape, const std::string& values);
/// `contents` compressed with "gzip", "bzip2", "xz" or "zstd".
std::string compressed(const std::string& contents, const char* filter);
/// An archive in the format "ustar" (compressed with gzip) or "zip".
std::string archived(const std::map<std::string, std::string>& files, const char* format);

/// Writes noisy 16×16 images of four easy classes, and a config for four clients and three rounds on them. Returns
/// the config's path. The folder public/ gets 30 more images, without labels.
fs::path write_tiny_federation(const Scratch& scratch, int samples = 200);

/// Matches text that has all of these parts.
template <class... Parts>
auto mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)..., testing::_);
}

/// Matches a function that throws an E whose message has all of these parts.
template <class E = InputError, class... Parts>
auto refuses(const Parts&... parts) {
  return testing::ThrowsMessage<E>(mentions(parts...));
}

}  // namespace medley::test
