#include "transport/identity/kit.h"

#include <fcntl.h>
#include <openssl/rand.h>
#include <unistd.h>

#include <charconv>
#include <set>
#include <system_error>

#include "core/text.h"
#include "core/versioned.h"
#include "formats/tables/cells.h"

namespace medley {
namespace {

constexpr int kKitFormat = 2;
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
    kit.names = json.value("names", Names());
    kit.of_first_release = json.at("format") == 1;
    kit.address = Address::parse(json.at("address").get<std::string>());
    const auto party = kit.party_certified_as(json.at("party").get<std::string>() + '.' + kit.federation);
    if (!party || kit.sites < 1 || kit.sites > kMostSites ||
        (!kit.names.empty() && std::ssize(kit.names) != kit.sites)) {
      throw InputError("{} is damaged: it names no party of its federation", (folder / kDescription).string());
    }
    kit.party = *party;
  });
  return kit;
}

void Kit::describe() const {
  Json json{{"format", kKitFormat},
            {"federation", federation},
            {"party", name()},
            {"sites", sites},
            {"address", address.text()}};
  if (!names.empty()) json["names"] = names;
  write_atomically(folder / kDescription, json_text(json, 1));
}

std::string Kit::name_of(int party, const Names& names) {
  if (party == kServerParty) return "server";
  return party < std::ssize(names) ? names[party] : fmt::format("{}{}", kSitePrefix, party);
}

Names Kit::all_names() const {
  Names all;
  for (int site = 0; site < sites; ++site) all.push_back(name_of(site, names));
  return all;
}

void Kit::require_fit(const Names& names) {
  constexpr size_t kLongest = 40;  // A certificate's name has 64 characters, with the federation's.
  std::set<std::string> taken{"server", "authority"};
  for (const std::string& name : names) {
    if (name.empty() || name.size() > kLongest || printable(name) != name || trimmed(name) != name ||
        name.find_first_of("/\\\n") != std::string::npos || name.starts_with('.') || name.starts_with('-')) {
      throw InputError(
          "\"{:.80}\" cannot be a name. It needs 1 to {} bytes of plain text with no slash, and may not begin with a "
          "dot, a dash or a space",
          name, kLongest);
    }
    if (!taken.insert(folded(name)).second) throw InputError("the name \"{}\" is taken", name);
  }
}

pki::Subject Kit::subject_of(int other) const {
  return {.name = name_of(other, names) + '.' + federation, .host = other == kServerParty ? address.host : ""};
}

std::optional<int> Kit::party_certified_as(const std::string& name) const {
  int other = kServerParty;
  if (const auto named = std::ranges::find(names, name.substr(0, name.rfind('.'))); named != names.end()) {
    other = static_cast<int>(named - names.begin());
  } else if (name.starts_with(kSitePrefix)) {
    std::from_chars(name.data() + kSitePrefix.size(), name.data() + name.size(), other);
  }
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
  const pki::Subject subject = subject_of(party);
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
