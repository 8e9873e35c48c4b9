#include "formats/tables/table_text.h"

#include <fstream>

#include "core/files.h"
#include "core/text.h"
#include "formats/archive.h"
#include "formats/tables/csv_records.h"
#include "medley/errors.h"

namespace medley {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kPieceBytes = int64_t{1} << 20U;

[[noreturn]] void refuse_size(const fs::path& file) {
  throw PastLimit("{} holds more than the limit of {} for a table", file.string(), human_bytes(kMaxTableBytes));
}

// A gzip file ends with the size of its content, modulo 4 GiB. It is heeded only if the file is large enough for it.
void check_claim(const fs::path& file) {
  constexpr int64_t kBestRatio = 1032;
  const auto size = static_cast<int64_t>(fs::file_size(file));
  if (size > kMaxTableBytes) refuse_size(file);
  if (lower_case(file.extension().string()) != ".gz") return;
  uint32_t claimed = 0;
  std::ifstream(file, std::ios::binary).seekg(-4, std::ios::end).read(reinterpret_cast<char*>(&claimed), 4);
  if (claimed <= kMaxTableBytes || claimed > size * kBestRatio) return;
  throw PastLimit("{} is cut off, or holds more than the limit of {} for a table: its last bytes claim {}",
                  file.string(), human_bytes(kMaxTableBytes), human_bytes(claimed));
}

void check_limits(const fs::path& file, const StoredFile& member) {
  int64_t bytes = 0;
  int64_t lines = 0;
  size_t open_line = 0;
  for (std::string piece; !(piece = member.read(kPieceBytes)).empty();) {
    bytes += std::ssize(piece);
    if (bytes > kMaxTableBytes) refuse_size(file);
    const int64_t ends = std::ranges::count(piece, '\n');
    open_line = ends > 0 || piece.find('\r') != std::string::npos ? 0 : open_line + piece.size();
    if (open_line > 2 * kMaxRowBytes)  // UTF-16 takes twice the bytes
      throw PastLimit("{}:{}: the row is longer than the limit of {}", file.string(), lines + 1,
                      human_bytes(kMaxRowBytes));
    lines += ends;
    if (lines > kMaxRows)
      throw PastLimit("{} has more than the limit of {} rows", file.string(), with_commas(kMaxRows));
  }
}

std::string read_bytes(const fs::path& file, int64_t most) {
  constexpr int64_t kGlance = 4096;
  std::string bytes;
  for_each_member(
      file,
      [&](const StoredFile& member) {
        bytes = member.read(kGlance);
        require_text(bytes, member.where);
        bytes += member.read(most - kGlance);
      },
      most <= kMaxTableBytes ? Checksum::kSkipped : Checksum::kVerified);
  return bytes;
}

}  // namespace

void require_text(std::string_view bytes, const std::string& where) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    throw InputError("{} is a spreadsheet or an archive, whatever its name says. Save it as CSV", where);
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  if (bytes.find(utf16 ? "\0\0\0"sv : "\0"sv) != std::string_view::npos || bytes.starts_with("\xFF\xFE\0\0"sv))
    throw InputError("{} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark", where);
}

std::string table_text(std::string_view bytes) {
  const std::string text = decode_text(bytes);
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t next = static_cast<unsigned char>(text[at + 1]);
    if (text[at] == '\xC2' && next >= 0x80 && next < 0xA0) {
      // Windows-1252 that some program has taken for Latin-1. Five of these bytes stand for nothing.
      const std::string meant = decode_text(text.substr(++at, 1));
      if (!meant.starts_with('\xC2')) out += meant;
    } else if (text[at] == '\xEF' && text.compare(at, 3, "\xEF\xBB\xBF") == 0) {
      at += 2;  // the byte-order mark of a file that was appended to another
    } else if (text[at] != '\x1A') {
      out += text[at];
    }
  }
  return out;
}

std::string read_table_text(const fs::path& file, Portion portion) {
  constexpr int64_t kStartBytes = int64_t{4} << 20U;
  constexpr size_t kStartLines = 2 * kMaxClients;
  if (fs::is_regular_file(file)) check_claim(file);
  const std::string start = read_bytes(file, kStartBytes);
  const bool large = std::ssize(start) == kStartBytes;
  if (portion == Portion::kStartOfLarge) {
    const std::string text = large ? table_text(std::string_view(start).substr(0, start.rfind('\n') & ~size_t{1})) : "";
    size_t end = 0;
    for (size_t line = 0; line < kStartLines && text.find('\n', end) != std::string::npos; ++line)
      end = text.find('\n', end) + 1;
    return text.substr(0, end);
  }
  if (large) for_each_member(file, [&](const StoredFile& member) { check_limits(file, member); });
  return table_text(read_bytes(file, kMaxTableBytes + 1));
}

}  // namespace medley
