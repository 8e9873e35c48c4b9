#include "transport/identity/kit.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <unistd.h>

#include <charconv>
#include <system_error>

#include "core/text.h"
#include "core/versioned.h"

namespace medley {
namespace {

constexpr int kKitFormat = 1;
constexpr const char* kDescription = "kit.json";
constexpr std::string_view kSitePrefix = "site-";

}  // namespace

Kit Kit::open(const fs::path& folder) {
  if (!fs::exists(folder / kDescription)) {
    throw InputError("{} is not a kit: it has no {}. Name one of the folders that `medley provision` made, such as {}",
                     folder.string(), kDescription, (folder / "site-0").string());
  }
  Kit kit{.folder = folder};
  read_versioned(folder / kDescription, kKitFormat, [&](const Json& json) {
    kit.federation = json.at("federation");
    kit.sites = json.at("sites");
    kit.address = Address::parse(json.at("address").get<std::string>());
    const auto party = kit.party_certified_as(json.at("party").get<std::string>() + '.' + kit.federation);
    if (!party || kit.sites < 1 || kit.sites > kMostSites) {
      throw InputError("{} is damaged: it names no party of its federation", (folder / kDescription).string());
    }
    kit.party = *party;
  });
  return kit;
}

void Kit::describe() const {
  const Json json{{"format", kKitFormat},
                  {"federation", federation},
                  {"party", name()},
                  {"sites", sites},
                  {"address", address.text()}};
  write_atomically(folder / kDescription, json_text(json, 1));
}

std::string Kit::name_of(int party) {
  return party == kServerParty ? "server" : fmt::format("{}{}", kSitePrefix, party);
}

pki::AuditedClient Kit::subject_of(int other) const {
  return {.name = name_of(other) + '.' + federation, .host = other == kServerParty ? address.host : ""};
}

std::optional<int> Kit::party_certified_as(const std::string& name) const {
  int other = kServerParty;
  if (name.starts_with(kSitePrefix))
    std::from_chars(name.data() + kSitePrefix.size(), name.data() + name.size(), other);
  if (other < kServerParty || other >= sites || subject_of(other).name != name) return std::nullopt;
  return other;
}

pki::Trust Kit::trust() const {
  pki::Trust trust{.authority = read_pem(folder / kAuthority)};
  if (const fs::path list = folder / kRevoked; fs::exists(list)) {
    trust.revoked = read_pem(list);
    if (trust.revoked.empty())
      throw InputError("{} is empty, which would let revoked parties back in. Copy it again", list.string());
  }
  trust.check(folder.string());
  return trust;
}

Credentials Kit::credentials() const {
  const std::string path = folder / kCertificate;
  if (!fs::exists(path)) {
    throw InputError(
        "{} has no certificate yet. Run `medley certificate request {}`, have the request signed, and save "
        "the answer as {}",
        name(), shell_word(folder.string()), path);
  }
  Credentials found{.key = read_secret(folder / kKey), .certificate = read_pem(path), .trust = trust()};
  const pki::AuditedClient subject = subject_of(party);
  const pki::Identity identity = pki::verify(found.certificate, found.trust, subject.host, "the certificate " + path);
  if (identity.name != subject.name) {
    throw InputError(R"(the certificate {} has the name "{}", and this kit needs "{}")", path, identity.name,
                     subject.name);
  }
  if (pki::public_key_of_certificate(found.certificate, path) !=
      pki::public_key_of_key(found.key, (folder / kKey).string())) {
    throw InputError("the certificate {} is for another key than {}", path, (folder / kKey).string());
  }
  found.expires = identity.expires;
  return found;
}

fs::path Kit::request_certificate() const {
  if (!fs::exists(folder / kKey)) write_secret(folder / kKey, pki::new_key());
  write_atomically(folder / kRequest, pki::signing_request(read_secret(folder / kKey), subject_of(party)));
  return folder / kRequest;
}

std::string read_pem(const fs::path& path) {
  constexpr int64_t kMaxBytes = int64_t{16} << 20U;
  return decode_text(read_file(path, kMaxBytes));
}

std::string read_secret(const fs::path& path) {
  std::string text = read_pem(path);
  if ((fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none) {
    throw InputError("{} is a private key, and is open to other users. Run: chmod 600 {}", path.string(),
                     shell_word(path.string()));
  }
  return text;
}

void write_secret(const fs::path& path, std::string_view contents) {
  // write_atomically() keeps the mode of a partial file that exists.
  const fs::path partial = partial_name(path);
  fs::remove(partial);
  const int descriptor = ::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (descriptor < 0) throw RunError("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  ::close(descriptor);
  write_atomically(path, contents);
}

std::string random_hex(int bytes) {
  std::vector<unsigned char> drawn(bytes);
  if (RAND_bytes(drawn.data(), bytes) != 1) throw RunError("the system gave no random numbers");
  return fmt::format("{:02x}", fmt::join(drawn, ""));
}

}  // namespace medley
