#include "transport/identity/ledger.h"

#include <fmt/chrono.h>

#include <chrono>
#include <fstream>

#include "core/versioned.h"

namespace medley {
namespace {

constexpr int kLedgerFormat = 1;
constexpr const char* kSent = "sent";

void count(Ledger::Totals& totals, std::string_view line, bool sent, int64_t bytes) {
  ++totals.entries;
  (sent ? totals.bytes_sent : totals.bytes_received) += bytes;
  totals.head = Hasher().add(line).finish();
  totals.file_bytes += std::ssize(line) + 1;
}

}  // namespace

Parcel::Parcel(std::string about, std::shared_ptr<const std::string> contents)
    : label(std::move(about)), bytes(std::move(contents)), sha256(Hasher().add(*bytes).finish()) {}

Ledger::Totals Ledger::verify(const fs::path& path) {
  constexpr size_t kLongestLine = 4096;
  std::ifstream file(path, std::ios::binary);
  if (!file || !fs::is_regular_file(path)) throw InputError("cannot read the ledger {}", path.string());
  Totals totals;
  std::string buffer(kLongestLine, '\0');
  while (!file.getline(buffer.data(), kLongestLine).eof()) {
    const std::string place = fmt::format("{}:{}", path.string(), totals.entries + 1);
    if (file.fail()) throw InputError("{}: the line is too long for a ledger", place);
    const std::string_view line(buffer.data(), file.gcount() - 1);
    try {
      const Json entry = Json::parse(line);
      if (entry.at("format") > kLedgerFormat) throw NewerFormat("{} was written by a later release of medley", place);
      if (entry.at("previous") != totals.head) {
        throw InputError("{}: the chain is broken; this line or the one before it was changed, or lines were removed",
                         place);
      }
      count(totals, line, entry.at("way") == kSent, entry.at("bytes").get<int64_t>());
    } catch (const Json::exception&) {
      throw InputError("{}: the line is damaged", place);
    }
  }
  return totals;
}

Ledger::Ledger(fs::path path)
    : path_(std::move(path)), file_(path_, OutputFile::Mode::kAppend), totals_(verify(path_)) {
  fs::resize_file(path_, totals_.file_bytes);
}

void Ledger::record(Way way, const std::string& peer, const Parcel& parcel) {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  const std::scoped_lock lock(mutex_);
  std::string line = json_text({{"format", kLedgerFormat},
                                {"time", fmt::format("{:%FT%TZ}", now)},
                                {"way", way == Way::kSent ? kSent : "received"},
                                {"peer", peer},
                                {"label", parcel.label},
                                {"bytes", parcel.bytes->size()},
                                {"sha256", parcel.sha256},
                                {"previous", totals_.head}});
  try {
    file_.write(line);
  } catch (const RunError&) {
    std::error_code ignored;
    fs::resize_file(path_, totals_.file_bytes, ignored);  // Half a line would break the chain at the next.
    throw;
  }
  line.pop_back();
  count(totals_, line, way == Way::kSent, std::ssize(*parcel.bytes));
}

Ledger::Totals Ledger::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

}  // namespace medley
