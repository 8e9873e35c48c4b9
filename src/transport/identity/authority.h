#pragma once

#include <set>
#include <string>

#include "transport/identity/kit.h"

namespace medley {

struct Provisioning {
  int sites = 0;
  Address address;
  int days = 365;             ///< For which a party's certificate is valid.
  std::set<int> keyless;      ///< The sites that make their own keys, and send signing requests.
  pki::Issuer own_authority;  ///< If it has certificates and no key, every kit gets a request for it to sign.
  std::string config;         ///< The text of every kit's config.toml.
  std::string policy;         ///< The text of every site's policy.toml.
  Names names;                ///< Of the sites, if they have any.
  std::string dictionary;     ///< The text of every kit's dictionary.toml, if there is one.
};

/// The folder that `medley provision` makes: a kit for each party, and authority/, which can sign for them.
class Authority {
 public:
  /// Makes the folder, whole or not at all. Throws InputError if something is there.
  static void provision(const fs::path& folder, const Provisioning& what);

  /// Adds a kit for a further site, which has a part in later studies alone, and returns it. Unless the site is to make
  /// its `own_key`, the kit gets a key, and a certificate if the folder has an authority to sign it.
  static Kit admit(const fs::path& folder, const std::string& name, const std::string& policy, bool own_key,
                   const pki::Period& period);

  /// Throws InputError unless the folder has an authority with its key.
  explicit Authority(fs::path folder);

  /// Each of these takes a party as "server" or by a site's name. Those that issue return the new certificate's path.
  /// Only the request's key is used: the name in the certificate is the party's, whatever the request asks for.
  fs::path sign(const std::string& party, const fs::path& request, const pki::Period& period) const;
  /// Certifies the party's latest key again.
  fs::path renew(const std::string& party, const pki::Period& period) const;
  /// Revokes every certificate that the party has had, puts the new list in each kit, and returns the list's path.
  fs::path revoke(const std::string& party) const;

 private:
  int party_named(const std::string& name) const;
  fs::path issue(int party, const std::string& public_key, const pki::Period& period) const;
  /// The records of a party's certificates, oldest first.
  std::vector<fs::path> issued_to(int party) const;

  fs::path folder_;
  Kit own_;
  pki::Issuer issuer_;
};

}  // namespace medley
