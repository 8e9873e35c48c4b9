#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace medley {

/// A running hash. MD5 is here only because the publishers of data sets give their checksums in it.
class Hasher {
 public:
  enum class Kind : uint8_t { kSha256, kMd5 };

  explicit Hasher(Kind kind = Kind::kSha256);
  Hasher& add(std::span<const std::byte> bytes);
  Hasher& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  /// The hash in lower-case hexadecimal. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace medley
