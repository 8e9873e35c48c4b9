#include "transport/identity/authority.h"

#include "core/text.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

constexpr const char* kOwnFolder = "authority";
constexpr const char* kIssued = "issued";
constexpr const char* kRevokedMark = ".revoked";

void make_private_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw InputError("cannot create {}: {}", path.string(), error.message());
  fs::permissions(path, fs::perms::owner_all);
}

void make_kit(const Kit& kit, const std::string& authority) {
  make_private_folder(kit.folder);
  kit.describe();
  write_atomically(kit.folder / Kit::kAuthority, authority);
}

fs::path mark_of(fs::path record) { return record += kRevokedMark; }

}  // namespace

void Authority::provision(const fs::path& folder, const Provisioning& what) {
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError("{} exists and is not an empty folder. Choose another --out", folder.string());
  }
  constexpr int kAuthorityDays = 3650;
  Kit kit{.federation = "medley-" + random_hex(6), .sites = what.sites, .address = what.address, .names = what.names};
  const pki::Issuer issuer =
      what.own_authority.certificates.empty()
          ? pki::new_authority(kit.federation, pki::Period::of_days(std::max(kAuthorityDays, what.days)))
          : what.own_authority;
  pki::Trust{.authority = issuer.certificates}.check("the authority's file");

  const fs::path target = fs::absolute(folder / "").lexically_normal().parent_path();
  const fs::path draft = partial_name(target.string() + '.' + random_hex(4));
  make_private_folder(draft);
  try {
    std::optional<Authority> authority;
    if (!issuer.key.empty()) {
      kit.folder = draft / kOwnFolder;
      make_kit(kit, issuer.certificates);
      make_private_folder(kit.folder / kIssued);
      write_secret(kit.folder / Kit::kKey, issuer.key);
      authority.emplace(draft);
    }
    for (kit.party = Kit::kServerParty; kit.party < kit.sites; ++kit.party) {
      kit.folder = draft / kit.name();
      make_kit(kit, issuer.certificates);
      write_atomically(kit.folder / Kit::kConfig, what.config);
      if (!what.dictionary.empty()) write_atomically(kit.folder / Kit::kDictionary, what.dictionary);
      if (kit.party != Kit::kServerParty) write_atomically(kit.folder / Kit::kPolicy, what.policy);
      if (what.keyless.contains(kit.party)) continue;
      const fs::path request = kit.request_certificate();
      if (!authority) continue;
      const fs::path certificate = authority->sign(kit.name(), request, pki::Period::of_days(what.days));
      fs::remove(request);
      pki::verify(read_pem(certificate), kit.trust(), "", "a certificate from this authority");
    }
    fs::rename(draft, target);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
  sync_to_disk(draft.parent_path());
}

Kit Authority::admit(const fs::path& folder, const std::string& name, const std::string& policy, bool own_key,
                     const pki::Period& period) {
  const bool signs = fs::exists(folder / kOwnFolder);
  Kit all = Kit::open(folder / (signs ? kOwnFolder : Kit::name_of(Kit::kServerParty)));
  all.names = all.all_names();
  all.names.push_back(name);
  Kit::require_fit(all.names);
  if (++all.sites > Kit::kMostSites)
    throw InputError("a federation has at most {} sites", with_commas(Kit::kMostSites));
  const Kit kit{.folder = folder / name,
                .federation = all.federation,
                .party = 0,
                .sites = 1,
                .address = all.address,
                .names = {name}};
  if (fs::exists(kit.folder)) throw InputError("{} exists already", kit.folder.string());
  make_kit(kit, read_pem(all.folder / Kit::kAuthority));
  write_atomically(kit.folder / Kit::kPolicy, policy);
  if (fs::exists(all.folder / Kit::kRevoked)) fs::copy_file(all.folder / Kit::kRevoked, kit.folder / Kit::kRevoked);
  if (signs) all.describe();
  if (own_key) return kit;
  const fs::path request = kit.request_certificate();
  if (!signs) return kit;
  Authority(folder).sign(name, request, period);
  fs::remove(request);
  return kit;
}

Authority::Authority(fs::path folder) : folder_(std::move(folder)) {
  const fs::path own = folder_ / kOwnFolder;
  if (!fs::exists(own / Kit::kKey)) {
    throw InputError(
        "{} has no {}/{}. Name the folder that `medley provision` made; or, if your own authority holds "
        "the key, have it sign and revoke",
        folder_.string(), kOwnFolder, Kit::kKey);
  }
  own_ = Kit::open(own);
  issuer_ = {.certificates = read_pem(own / Kit::kAuthority), .key = read_secret(own / Kit::kKey)};
}

int Authority::party_named(const std::string& name) const {
  if (const auto party = own_.party_certified_as(lower_case(name) + '.' + own_.federation)) return *party;
  if (const auto named = std::ranges::find(own_.names, folded(name), folded); named != own_.names.end())
    return static_cast<int>(named - own_.names.begin());
  throw InputError("there is no party \"{}\"; this federation has server, and {}", name,
                   own_.names.empty() ? "site-0 to " + Kit::name_of(own_.sites - 1) : first_few(own_.names, 20));
}

std::vector<fs::path> Authority::issued_to(int party) const {
  std::vector<fs::path> records;
  for (int count = 1;; ++count) {
    fs::path record = own_.folder / kIssued / fmt::format("{}.{}.pem", Kit::name_of(party, own_.names), count);
    if (!fs::exists(record)) return records;
    records.push_back(std::move(record));
  }
}

fs::path Authority::issue(int party, const std::string& public_key, const pki::Period& period) const {
  const std::string name = Kit::name_of(party, own_.names);
  const std::vector<fs::path> earlier = issued_to(party);
  for (const fs::path& record : earlier) {
    if (fs::exists(mark_of(record)) &&
        pki::public_key_of_certificate(read_pem(record), record.string()) == public_key) {
      throw InputError("that key of {} has been revoked. It must delete its {}, and send a new signing request", name,
                       Kit::kKey);
    }
  }
  const std::string certificate = pki::issue(issuer_, public_key, own_.subject_of(party), period);
  write_atomically(own_.folder / kIssued / fmt::format("{}.{}.pem", name, earlier.size() + 1), certificate);
  make_private_folder(folder_ / name);
  write_atomically(folder_ / name / Kit::kCertificate, certificate);
  return folder_ / name / Kit::kCertificate;
}

fs::path Authority::sign(const std::string& party, const fs::path& request, const pki::Period& period) const {
  return issue(party_named(party), pki::public_key_of_request(read_pem(request), request.string()), period);
}

fs::path Authority::renew(const std::string& party, const pki::Period& period) const {
  const std::vector<fs::path> records = issued_to(party_named(party));
  if (records.empty()) throw InputError("{} has had no certificate; it must send a signing request", party);
  const std::string key = pki::public_key_of_certificate(read_pem(records.back()), records.back().string());
  return issue(party_named(party), key, period);
}

fs::path Authority::revoke(const std::string& party) const {
  const std::vector<fs::path> records = issued_to(party_named(party));
  if (records.empty()) throw InputError("{} has had no certificate, so there is none to revoke", party);
  for (const fs::path& record : records) write_atomically(mark_of(record), "");

  std::vector<std::string> revoked;
  for (const fs::path& mark : fs::directory_iterator(own_.folder / kIssued)) {
    if (mark.extension() == kRevokedMark) revoked.push_back(read_pem(mark.parent_path() / mark.stem()));
  }
  const std::string list = pki::revocation_list(issuer_, revoked);
  write_atomically(own_.folder / Kit::kRevoked, list);
  for (int other = Kit::kServerParty; other < own_.sites; ++other) {
    const fs::path kit = folder_ / Kit::name_of(other, own_.names);
    if (fs::is_directory(kit)) write_atomically(kit / Kit::kRevoked, list);
  }
  return own_.folder / Kit::kRevoked;
}

}  // namespace medley
