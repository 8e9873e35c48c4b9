#include "core/hash.h"

#include <openssl/evp.h>

#include <array>

#include "medley/errors.h"

namespace medley {
namespace {

void require(int status) {
  if (status != 1) throw RunError("OpenSSL could not compute a hash");
}

}  // namespace

Hasher::Hasher(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  require(context_ ? EVP_DigestInit_ex(context_.get(), kind == Kind::kMd5 ? EVP_md5() : EVP_sha256(), nullptr) : 0);
}

Hasher& Hasher::add(std::span<const std::byte> bytes) {
  require(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()));
  return *this;
}

std::string Hasher::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  require(EVP_DigestFinal_ex(context_.get(), digest.data(), &size));
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
}

}  // namespace medley
