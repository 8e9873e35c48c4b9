#include "data/cache.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/files.h"
#include "core/text.h"
#include "core/threads/run_context.h"
#include "formats/archive.h"
#include "medley/errors.h"

namespace medley {
namespace {

// Raise it whenever the same files would decode to other values.
constexpr int kFormat = 1;
constexpr int64_t kHeaderBytes = 4096;
constexpr int64_t kPieceBytes = int64_t{8} << 20U;

// One place in the cache. Runs that start together take turns at it.
class Slot {
 public:
  Slot(const fs::path& source, std::string_view detail)
      : path_(folder() / Hasher().add(fs::weakly_canonical(source).string()).add(detail).finish().substr(0, 32)),
        lock_(with(".lock"), OutputFile::Mode::kAppend) {
    while (!lock_.try_lock()) {
      check_stop();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

  fs::path with(std::string_view ending) const { return fs::path(path_) += ending; }

 private:
  static fs::path folder() {
    std::error_code error;
    fs::create_directories(cache_home(), error);
    if (error) throw InputError("cannot create {}: {}. Set $MEDLEY_CACHE", cache_home().string(), error.message());
    return cache_home();
  }

  fs::path path_;
  OutputFile lock_;
};

// Makes a file or a folder under another name, so that it is whole or absent.
void replace(const fs::path& path, const std::function<void(const fs::path&)>& make) {
  const fs::path partial = partial_name(path);
  fs::remove_all(path);
  fs::remove_all(partial);
  try {
    make(partial);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(partial, ignored);
    throw;
  }
  fs::rename(partial, path);
}

void check_members(const fs::path& archive) {
  int64_t bytes = 0;
  int64_t files = 0;
  for_each_member(archive, [&](const StoredFile& member) {
    const fs::path name = fs::path(member.path).lexically_normal();
    if (name.empty() || name.is_absolute() || *name.begin() == "..")
      throw InputError("{} would lie outside the archive's folder", member.where);
    if (member.size < 0 || member.size > kMaxUnpackedBytes - bytes || ++files > kMaxUnpackedFiles) {
      throw InputError("{} unpacks to more than the limits of {} and {} files", archive.string(),
                       human_bytes(kMaxUnpackedBytes), with_commas(kMaxUnpackedFiles));
    }
    bytes += member.size;
  });
}

void unpack(const fs::path& archive, const fs::path& folder) {
  fs::create_directories(folder);
  for_each_member(archive, [&](const StoredFile& member) {
    const fs::path to = folder / fs::path(member.path).lexically_normal();
    fs::create_directories(to.parent_path());
    OutputFile file(to, OutputFile::Mode::kReplace);
    int64_t left = member.size;
    for (std::string piece; !(piece = member.read(std::min(left + 1, kPieceBytes))).empty(); file.write(piece)) {
      left -= std::ssize(piece);
      if (left < 0) throw InputError("{} is longer than the archive says", member.where);
    }
  });
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  ::syncfs(descriptor);  // far quicker than syncing many small files in turn
  ::close(descriptor);
}

// The part after the header. Null unless the file has this size and this header.
std::shared_ptr<std::byte> mapped(const fs::path& file, int64_t size, std::string_view header) {
  std::error_code absent;
  if (std::cmp_not_equal(fs::file_size(file, absent), size)) return nullptr;
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  void* start = descriptor < 0 ? MAP_FAILED : ::mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (start == MAP_FAILED) throw RunError("cannot map {}: {}", file.string(), std::generic_category().message(error));
  std::shared_ptr<std::byte> whole(static_cast<std::byte*>(start), [size](std::byte* at) { ::munmap(at, size); });
  if (std::string_view(static_cast<const char*>(start), header.size()) != header) return nullptr;
  return {std::move(whole), static_cast<std::byte*>(start) + header.size()};
}

}  // namespace

fs::path cache_home() {
  for (const auto& [name, under] :
       {std::pair("MEDLEY_CACHE", ""), {"XDG_CACHE_HOME", "medley"}, {"HOME", ".cache/medley"}}) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != 0) return fs::absolute(value) / under;
  }
  return fs::absolute(".cache/medley");
}

std::string stamp_of(const std::vector<fs::path>& files) {
  Hasher hasher;
  for (const fs::path& file : files) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0)
      throw InputError("cannot read {}: {}", file.string(), std::generic_category().message(errno));
    hasher.add(fmt::format("{}\n{} {} {}.{} {}.{}\n", file.filename().string(), status.st_ino, status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                           status.st_ctim.tv_nsec));
  }
  return hasher.finish();
}

fs::path unpacked(const fs::path& archive) {
  const Slot slot(archive, "");
  const fs::path stamp_file = slot.with(".stamp");
  const std::string stamp = fmt::format("medley archive {}\n{}\n", kFormat, stamp_of({archive}));
  fs::path folder = slot.with("-" + archive.filename().string());
  if (fs::exists(folder) && fs::exists(stamp_file) && read_file(stamp_file, kHeaderBytes) == stamp) return folder;
  check_members(archive);
  fs::remove(stamp_file);
  replace(folder, [&](const fs::path& partial) { unpack(archive, partial); });
  write_atomically(stamp_file, stamp);
  return folder;
}

Array cached_samples(const fs::path& source, const std::string& stamp, const Shape& shape, const SampleMaker& make) {
  const Shape sample(shape.begin() + 1, shape.end());
  const Slot slot(source, fmt::to_string(sample));
  const fs::path file = slot.with(".pixels");
  std::string header = fmt::format("medley pixels {}\n{}\n{}\n", kFormat, shape, stamp);
  header.resize(kHeaderBytes);
  const int64_t size = kHeaderBytes + count_of(shape);
  if (auto pixels = mapped(file, size, header)) return {DType::kUint8, shape, std::move(pixels)};

  replace(file, [&](const fs::path& partial) {
    if (std::cmp_less(fs::space(cache_home()).available, size)) {
      throw InputError("{} decodes to {}, for which {} has no room. Lower data.image_size, or set $MEDLEY_CACHE",
                       source.string(), human_bytes(size), cache_home().string());
    }
    OutputFile out(partial, OutputFile::Mode::kReplace);
    out.write(header);
    const int64_t at_once = std::max<int64_t>(kPieceBytes / count_of(sample), 1);
    std::vector<uint8_t> piece;
    for (int64_t first = 0; first < shape[0]; first += at_once) {
      piece.resize(std::min(at_once, shape[0] - first) * count_of(sample));
      make(first, piece);
      out.write(std::as_bytes(std::span(piece)));
    }
    sync_to_disk(partial);
  });
  auto pixels = mapped(file, size, header);
  if (!pixels) throw RunError("{} changed as soon as it was written", file.string());
  return {DType::kUint8, shape, std::move(pixels)};
}

}  // namespace medley
