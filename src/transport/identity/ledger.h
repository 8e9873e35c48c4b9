#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "core/files.h"

namespace medley {

/// A message as it is sent and recorded. Copies share their bytes.
struct Parcel {
  Parcel() = default;
  Parcel(std::string about, std::shared_ptr<const std::string> contents);
  Parcel(std::string about, std::string contents)
      : Parcel(std::move(about), std::make_shared<const std::string>(std::move(contents))) {}

  std::string label;  ///< What it is, for people, such as "round 3 train".
  std::shared_ptr<const std::string> bytes;
  std::string sha256;
};

/// A log of what a party sent and received, in which each line holds the hash of the line before it. It may be written
/// from any thread.
class Ledger {
 public:
  static constexpr const char* kFile = "ledger.jsonl";

  enum class Way : uint8_t { kSent, kReceived };

  struct Totals {
    int64_t entries = 0;
    int64_t bytes_sent = 0;
    int64_t bytes_received = 0;
    std::string head = std::string(64, '0');  ///< The hash of the last line, which vouches for all of them.
    int64_t file_bytes = 0;                   ///< Without a last line that a crash cut short.
  };

  /// Follows the chain from its start. Throws InputError, naming the line, if it is broken.
  static Totals verify(const fs::path& path);

  /// Verifies the ledger, or begins one, and goes on from its end.
  explicit Ledger(fs::path path);

  void record(Way way, const std::string& peer, const Parcel& parcel);
  void sync() const { sync_to_disk(path_); }
  Totals totals() const;

 private:
  fs::path path_;
  OutputFile file_;
  mutable std::mutex mutex_;
  Totals totals_;
};

}  // namespace medley
