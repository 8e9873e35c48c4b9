#include "formats/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

#include "core/files.h"
#include "core/text.h"
#include "core/threads/run_context.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr int64_t kBlockBytes = int64_t{1} << 18U;

bool is_zip(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".zip" || extension == ".npz" || extension == ".xlsx" || extension == ".xlsm";
}

// gzip goes through zlib, which verifies the checksum that libarchive ignores. Other files pass through it unchanged.
class GzipInput {
 public:
  explicit GzipInput(const fs::path& path) : file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw InputError("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }

  static la_ssize_t next_block(archive* reader, void* self, const void** block) {
    auto& input = *static_cast<GzipInput*>(self);
    const int size = gzread(input.file_.get(), input.block_.data(), kBlockBytes);
    int status = Z_OK;
    gzerror(input.file_.get(), &status);
    if (status != Z_OK) {
      archive_set_error(reader, EIO, "%s", status == Z_BUF_ERROR ? "it ends too soon" : zError(status));
      return -1;
    }
    *block = input.block_.data();
    return size;
  }

  // Reads to the end, where the checksum is.
  bool ends_well(archive* reader) {
    const void* block = nullptr;
    la_ssize_t size = 1;
    while (size > 0) size = next_block(reader, this, &block);
    return size == 0;
  }

 private:
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> block_ = std::vector<char>(kBlockBytes);
};

[[noreturn]] void fail(archive* reader, const fs::path& file) {
  const char* reason = archive_error_string(reader);
  throw InputError("{} is damaged or cut off: {}", file.string(), reason != nullptr ? reason : "it ends too soon");
}

std::string read_data(archive* reader, const fs::path& file, int64_t most) {
  std::string bytes;
  while (std::ssize(bytes) < most) {
    check_stop();
    const int64_t had = std::ssize(bytes);
    bytes.resize(std::min(most, had + kBlockBytes));
    const la_ssize_t got = archive_read_data(reader, bytes.data() + had, bytes.size() - had);
    if (got < 0) fail(reader, file);
    bytes.resize(had + got);
    if (got == 0) break;
  }
  return bytes;
}

int open(archive* reader, const fs::path& file, GzipInput& input) {
  if (is_zip(file)) {
    archive_read_support_format_zip_seekable(reader);
    return archive_read_open_filename(reader, file.c_str(), kBlockBytes);
  }
  archive_read_support_filter_bzip2(reader);
  archive_read_support_filter_xz(reader);
  archive_read_support_filter_zstd(reader);
  if (is_archive(file)) {
    archive_read_support_format_tar(reader);
  } else {
    archive_read_support_format_raw(reader);
  }
  return archive_read_open(reader, &input, nullptr, GzipInput::next_block, nullptr);
}

}  // namespace

std::string plain_name(const fs::path& file) {
  const fs::path name = lower_case(file.filename().string());
  const fs::path suffix = name.extension();
  return suffix == ".gz" || suffix == ".bz2" || suffix == ".xz" || suffix == ".zst" ? name.stem() : name;
}

bool is_archive(const fs::path& file) {
  const std::string name = plain_name(file);
  return is_zip(file) || name.ends_with(".tar") || name.ends_with(".tgz");
}

void for_each_member(const fs::path& file, const std::function<void(const StoredFile&)>& visit, Checksum checksum) {
  if (!fs::is_regular_file(file)) throw InputError("{} is missing", file.string());
  if (fs::file_size(file) == 0) throw InputError("{} is empty", file.string());
  GzipInput input(file);
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  if (open(reader.get(), file, input) != ARCHIVE_OK) fail(reader.get(), file);

  const auto read = [&](int64_t most) { return read_data(reader.get(), file, most); };
  archive_entry* entry = nullptr;
  int status = ARCHIVE_OK;
  while ((status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    if (status < ARCHIVE_WARN) fail(reader.get(), file);
    const char* name = archive_entry_pathname(entry);
    if (!is_archive(file)) {
      visit({.name = plain_name(file), .where = file.string(), .read = read});
      if (checksum == Checksum::kSkipped) return;
    } else if (name != nullptr && archive_entry_filetype(entry) == AE_IFREG) {
      visit({.name = lower_case(fs::path(name).filename().string()),
             .where = fmt::format("{} in {}", name, file.string()),
             .read = read,
             .path = name,
             .size = archive_entry_size(entry)});
    }
  }
  if (!is_zip(file) && !input.ends_well(reader.get())) fail(reader.get(), file);
}

}  // namespace medley
